// Drives one page in `browser.mjs CHROMIUM`. Reads a JSON step a line, and answers `{result}` or `{error}`.
/* global document, getComputedStyle, window */
import { readFile } from 'node:fs/promises';
import { createInterface } from 'node:readline';
import axe from 'axe-core';
import { chromium } from 'playwright-core';

const browser = await chromium.launch({
  executablePath: process.argv[2],
  args: ['--disable-gpu', '--disable-quic', '--no-proxy-server', '--disable-background-networking'],
});
const page = await browser.newPage();
const seen = { requests: [], problems: [] };

page.on('request', (request) => seen.requests.push(request.url()));
page.on('pageerror', (error) => seen.problems.push(error.message));
page.on('console', (message) => {
  const isIcon = message.location().url.endsWith('/favicon.ico');
  if (['error', 'warning'].includes(message.type()) && !isIcon) seen.problems.push(message.text());
});
page.on('dialog', (dialog) => {
  seen.problems.push(`a dialog opened: ${dialog.message()}`);
  dialog.dismiss();
});

let download;
page.on('download', (started) => (download = started));

// Presses Tab until the element has the focus, which must then be visible.
async function tabTo(element) {
  const hasFocus = () => element.evaluate((it) => it === document.activeElement);
  for (let presses = 0; !(await hasFocus()); presses++) {
    if (presses === 200) throw new Error(`Tab never reaches ${element}`);
    await page.keyboard.press('Tab');
  }
  if (await element.evaluate((it) => getComputedStyle(it).outlineStyle === 'none')) {
    throw new Error(`${element} doesn't show that it has the focus`);
  }
}

const operations = {
  open: async ({ url }) => (await page.goto(url)).status(),
  texts: ({ selector }) => page.locator(selector).filter({ visible: true }).allInnerTexts(),
  count: ({ selector }) => page.locator(selector).count(),
  fill: ({ selector, text }) => page.fill(selector, text),
  click: ({ selector }) => page.click(selector),
  seen: () => seen,
  downloaded: async () => readFile(await download.path(), 'utf8'),

  // Follows a link or presses a button, and waits for the page or the file that it leads to.
  async choose({ name, by_keyboard }) {
    const named = { name: new RegExp(`^${name}\\b`) };
    const element = page.getByRole('link', named).or(page.getByRole('button', named)).first();
    if (by_keyboard) await tabTo(element);
    const arrival = Promise.any([page.waitForEvent('load'), page.waitForEvent('download')]);
    await Promise.all([arrival, by_keyboard ? page.keyboard.press('Enter') : element.click()]);
  },

  async enter({ selector, text, by_keyboard }) {
    const field = page.locator(selector);
    if (by_keyboard) return tabTo(field).then(() => page.keyboard.type(text));
    const isChoice = await field.evaluate((it) => it.tagName === 'SELECT');
    await (isChoice ? field.selectOption({ label: text }) : field.fill(text));
  },

  async attach({ selector, path, by_keyboard }) {
    const field = page.locator(selector);
    const chooser = page.waitForEvent('filechooser');
    await (by_keyboard ? tabTo(field).then(() => page.keyboard.press('Space')) : field.click());
    await (await chooser).setFiles(path);
  },

  // The serious and critical faults that axe-core finds.
  async axe() {
    if (await page.evaluate(() => !window.axe)) await page.evaluate(axe.source);
    const { violations } = await page.evaluate(() => window.axe.run({ preload: false, resultTypes: ['violations'] }));
    const faults = violations.filter(({ impact }) => ['serious', 'critical'].includes(impact));
    return faults.flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.html} ${node.failureSummary}`));
  },

  async view({ width, scheme, screenshot }) {
    await page.setViewportSize({ width, height: 600 });
    await page.emulateMedia({ colorScheme: scheme });
    await page.screenshot({ path: screenshot, fullPage: true });
    return page.evaluate(() => {
      const brightness = (colour) => Math.max(...colour.match(/\d+/g).slice(0, 3).map(Number));
      const { color, backgroundColor } = getComputedStyle(document.body);
      const edges = [...document.querySelectorAll('body *')].map((element) => element.getBoundingClientRect().right);
      return { dark: brightness(backgroundColor) < brightness(color), width: Math.ceil(Math.max(...edges)) };
    });
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const step = JSON.parse(line);
  try {
    console.log(JSON.stringify({ result: await operations[step.op](step) }));
  } catch (error) {
    console.log(JSON.stringify({ error: error.message }));
  }
}
await browser.close();
