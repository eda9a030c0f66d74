// The status page. Much of what it shows comes from upstreams, so it makes text nodes and never parses HTML.
'use strict';

const REFRESH_MS = 1000;
const FETCH_TIMEOUT_MS = 5000;
const TOOLS_PAGE_SIZE = 50;
/** An upstream's health when it is not `up`, worst first. */
const TROUBLES = ['down', 'unauthorized', 'degraded', 'starting', 'busy'];
const STATE_HINTS = {
  busy: 'It has not answered a probe yet, and is still in service.',
  unauthorized: "It refuses the gateway's credential. Calls fail until that is put right.",
};

const byId = (id) => document.getElementById(id);
const plural = (count, noun) => `${count.toLocaleString('en')} ${noun}${count === 1 ? '' : 's'}`;

let catalog = { version: null, tools: [] };
let toolsShown = TOOLS_PAGE_SIZE;
let lastHeard = null;

/** `make('p.quiet', ...)`. Strings become text, and children that are absent are left out. */
function make(selector, ...children) {
  const [tag, ...classes] = selector.split('.');
  const element = document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  element.append(...children.filter(Boolean));
  return element;
}

/** Changes only the nodes that differ, so that a refresh keeps the reader's selection. */
function show(parent, ...children) {
  const wanted = children.filter(Boolean).map((child) => (typeof child === 'string' ? new Text(child) : child));
  wanted.forEach((fresh, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(fresh);
    else if (old.cloneNode().isEqualNode(fresh.cloneNode())) show(old, ...fresh.childNodes);
    else old.replaceWith(fresh);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function since(time) {
  const seconds = Math.max(0, Math.floor((Date.now() - new Date(time)) / 1000));
  if (seconds < 60) return `${seconds} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min`;
  if (seconds < 2 * 86400) return `${Math.floor(seconds / 3600)} h`;
  return `${Math.floor(seconds / 86400)} days`;
}

function ago(time) {
  const words = Date.now() - new Date(time) < 5000 ? 'just now' : `${since(time)} ago`;
  return Object.assign(make('time', words), { dateTime: time, title: new Date(time).toLocaleString() });
}

function latency(ms) {
  if (ms === null) return '';
  return ms >= 1000 ? `${(ms / 1000).toFixed(1)} s` : `${ms.toFixed(ms < 10 ? 1 : 0)} ms`;
}

const isServing = ({ state }) => state === 'up' || state === 'busy';

function healthOf({ targets }) {
  const any = (state) => targets.some((target) => target.state === state);
  if (targets.some(isServing) && (any('down') || any('unauthorized'))) return 'degraded';
  return ['up', 'busy', 'unauthorized', 'starting'].find(any) ?? 'down';
}

function verdictOf(status) {
  const count = (health) => status.upstreams.filter((upstream) => healthOf(upstream) === health).length;
  if (status.draining) return ['degraded', 'Draining'];
  if (!status.ready) return ['starting', 'Starting'];
  for (const health of TROUBLES) {
    if (count(health)) return [health, `${plural(count(health), 'upstream')} ${health}`];
  }
  return status.upstreams.length ? ['up', 'All upstreams up'] : ['', 'No upstreams'];
}

function showVerdict(tone, words) {
  byId('verdict').className = `state ${tone}`;
  show(byId('verdict'), words);
  document.title = `${words} · trunkline`;
}

function notices({ reload, redis, redis_error, store, store_error }) {
  return [
    reload?.ok === false &&
      make('div.notice.down', 'The last reload failed, and the config before it is still in use.', make('pre', reload.error)),
    reload?.needs_restart?.length > 0 &&
      make('div.notice.degraded', 'Restart the gateway to apply ', make('code', reload.needs_restart.join(', ')), '.'),
    redis === 'down' &&
      make(
        'div.notice.degraded',
        'Redis is down. Calls go on, and each replica counts rate limits alone.',
        redis_error && make('pre', redis_error),
      ),
    store === 'down' &&
      make(
        'div.notice.down',
        'The store is down. Those who are signed in carry on, and nobody else can sign in.',
        store_error && make('pre', store_error),
      ),
  ];
}

function facts(status) {
  const fact = (name, tone, ...value) => make('div', make('dt', name), make(`dd.${tone}`, ...value));
  const serving = status.upstreams.filter((upstream) => upstream.targets.some(isServing));
  const { reload, redis, store } = status;
  return [
    fact('Upstreams serving', '', `${serving.length} of ${status.upstreams.length}`),
    fact('Calls in flight', '', status.calls_in_flight.toLocaleString('en')),
    fact('Running for', '', since(status.started)),
    reload
      ? fact('Last reload', reload.ok ? '' : 'down', !reload.ok && 'failed ', ago(reload.time))
      : fact('Last reload', '', 'none yet'),
    redis && fact('Redis', redis, redis),
    store && fact('Store', store, store),
  ];
}

function targetRow({ target, state, revision, latency_ms, in_flight, last_error }, isAlone) {
  return make(
    `div.target.${state}`,
    isAlone ? make('span') : make('span.dot', state),
    make('code', target),
    make('span.quiet.revision', revision && `MCP ${revision}`),
    make('span.latency', state === 'up' && latency(latency_ms)),
    make('span.quiet.load', `${in_flight} in flight`),
    STATE_HINTS[state] && make('p.hint', STATE_HINTS[state]),
    last_error && make('p.error', 'Last error ', ago(last_error.time), ': ', make('span', last_error.message)),
  );
}

function fallbackLine({ upstream, tool, share }, upstreams) {
  const health = upstreams.filter((other) => other.name === upstream).map(healthOf)[0];
  return make(
    'p.quiet.fallback',
    'Falls back to ',
    make('strong', upstream),
    tool && ` as ${tool}`,
    share > 0 && `, which always takes ${Number((share * 100).toFixed(1))}%`,
    ['down', 'unauthorized'].includes(health) && ` (${health})`,
  );
}

function upstreamRow(upstream, upstreams) {
  const { listed, withheld, dropped } = upstream.tools;
  const counts = [plural(listed, 'tool'), withheld && `${withheld} withheld`, dropped && `${dropped} dropped`];
  const health = healthOf(upstream);
  return make(
    `li.upstream.${health}`,
    make(
      'div',
      make('div.line', make('h3', upstream.name), make('span.state', health)),
      make('p.quiet', [upstream.type, ...counts].filter(Boolean).join(' · ')),
      upstream.fallback && fallbackLine(upstream.fallback, upstreams),
    ),
    make('div.targets', ...upstream.targets.map((target) => targetRow(target, upstream.targets.length === 1))),
  );
}

function showStatus(status) {
  // Unhealthy upstreams come first. The sort is stable, so those of equal health stay in config order.
  const rank = (upstream) => [...TROUBLES, 'up'].indexOf(healthOf(upstream));
  const upstreams = [...status.upstreams].sort((a, b) => rank(a) - rank(b));
  const rows = upstreams.map((upstream) => upstreamRow(upstream, upstreams));
  showVerdict(...verdictOf(status));
  show(byId('version'), status.version);
  show(byId('notices'), ...notices(status));
  show(byId('facts'), ...facts(status));
  show(byId('upstreams'), ...rows, !rows.length && make('li.quiet', 'Add one under upstreams in the config.'));
}

function toolRow({ name, upstream, category, description, read_only }) {
  const tags = [upstream, category !== 'General' && category, read_only && 'read-only'].filter(Boolean);
  const line = make('span.line', make('code', name), ...tags.map((tag) => make('span.tag', tag)));
  return make('li.tool', make('details', make('summary', line, make('span.description', description))));
}

function showTools() {
  const words = byId('search').value.toLowerCase().split(/\s+/).filter(Boolean);
  const found = catalog.tools.filter((tool) => words.every((word) => tool.text.includes(word)));
  const rows = found.slice(0, toolsShown).map(toolRow);
  const empty = make('li.quiet', words.length ? 'No tool matches.' : 'No upstream lists a tool.');
  byId('tools').replaceChildren(...(rows.length ? rows : [empty]));
  show(byId('tool-count'), words.length ? `${found.length} of ${catalog.tools.length}` : `${found.length}`);
  byId('more').hidden = found.length <= toolsShown;
}

async function load(path) {
  const response = await fetch(path, { cache: 'no-store', signal: AbortSignal.timeout(FETCH_TIMEOUT_MS) });
  if (!response.ok) throw new Error(`${path} answered ${response.status}`);
  return response.json();
}

async function refreshCatalog(status) {
  // `catalog_version` starts again after a restart, so the start time is part of the key.
  const version = `${status.started} ${status.catalog_version}`;
  if (version === catalog.version) return;
  const searchable = (tool) => [tool.name, tool.upstream, tool.category, tool.description].join(' ').toLowerCase();
  const { tools } = await load('catalog.json');
  catalog = { version, tools: tools.map((tool) => ({ ...tool, text: searchable(tool) })) };
  showTools();
}

function showReachable(isReachable) {
  byId('unreachable').hidden = isReachable;
  document.querySelector('main').classList.toggle('stale', !isReachable);
  if (isReachable) return;
  const age = lastHeard ? ` This is what it said at ${lastHeard.toLocaleTimeString()}.` : '';
  show(byId('unreachable'), `The gateway does not answer.${age}`);
  showVerdict('down', 'No answer');
}

async function refresh() {
  try {
    const status = await load('status.json');
    lastHeard = new Date();
    showStatus(status);
    await refreshCatalog(status);
    showReachable(true);
  } catch (error) {
    console.warn(error);
    showReachable(false);
  }
  setTimeout(refresh, REFRESH_MS);
}

byId('search').addEventListener('input', () => {
  toolsShown = TOOLS_PAGE_SIZE;
  showTools();
});
byId('more').addEventListener('click', () => {
  toolsShown += 4 * TOOLS_PAGE_SIZE;
  showTools();
});
refresh();
