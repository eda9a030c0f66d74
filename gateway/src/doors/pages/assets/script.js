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
