// Conveniences only: every page works without this script.

for (const button of document.querySelectorAll('button.copy')) {
  // A browser offers the clipboard only on HTTPS and on loopback.
  button.hidden = !navigator.clipboard;
  button.addEventListener('click', async () => {
    await navigator.clipboard.writeText(button.parentElement.querySelector('code').textContent);
    button.textContent = 'Copied';
    setTimeout(() => (button.textContent = 'Copy'), 2000);
  });
}

for (const button of document.querySelectorAll('form[action$="/users/revoke"] button')) {
  const question = `${button.getAttribute('aria-label')}? Their personal keys are deleted too.`;
  button.addEventListener('click', (event) => confirm(question) || event.preventDefault());
}

const clock = { hour: '2-digit', minute: '2-digit', second: '2-digit', hourCycle: 'h23' };

function showLocalTimes(root) {
  for (const element of root.querySelectorAll('time.clock')) {
    const time = new Date(element.dateTime);
    const isToday = time.toDateString() === new Date().toDateString();
    element.textContent = time.toLocaleString('en-GB', isToday ? clock : { day: 'numeric', month: 'short', ...clock });
  }
}
showLocalTimes(document);

// Keeps the list of calls up to date, by fetching the page again.
const LIVE_INTERVAL_MS = 2000;
const liveList = document.querySelector('[data-live]');
const liveSwitch = document.querySelector('#live');

async function refreshLiveList() {
  // A row must not move while someone is about to choose it, or is copying from it.
  const isInUse = () => liveList.matches(':focus-within') || liveList.querySelector('a:hover') || !getSelection().isCollapsed;
  if (liveSwitch.ariaPressed !== 'true' || document.hidden || isInUse()) return;
  const response = await fetch(location.href, { redirect: 'manual' });
  const fresh = new DOMParser().parseFromString(await response.text(), 'text/html').querySelector('[data-live]');
  // Without the list, the session has ended, or the store is down.
  if (!fresh) liveSwitch.ariaPressed = 'false';
  if (!fresh || isInUse()) return;
  showLocalTimes(fresh);
  if (!fresh.isEqualNode(liveList)) liveList.replaceChildren(...fresh.childNodes);
}

if (liveList && liveSwitch) {
  liveSwitch.hidden = false;
  liveSwitch.addEventListener('click', () => (liveSwitch.ariaPressed = String(liveSwitch.ariaPressed !== 'true')));
  // A gateway that is restarting answers again at a later turn.
  const wait = () => setTimeout(() => refreshLiveList().then(wait, wait), LIVE_INTERVAL_MS);
  wait();
}
