// @ts-check
// Shows one case at a time: the one that the address names, or else the worst.

/** Draws a case's timeline when it is first shown. @param {HTMLElement} section */
function prepare(section) {
  const data = section.querySelector('.timeline > script');
  if (!data?.parentElement) return;
  const model = new Model(JSON.parse(data.textContent ?? ''));
  const timeline = new Timeline(data.parentElement, model);
  data.remove();
  section.querySelectorAll('.violation').forEach((violation, index) => {
    violation.append(evidenceList(model, model.chart.violations[index]?.evidence ?? [], (mark) => timeline.go(mark)));
  });
}

function showCase() {
  const sections = [...document.querySelectorAll('section')];
  const named = sections.find((section) => `#${section.id}` === location.hash);
  const shown = named ?? sections.find((section) => section.id === document.querySelector('main')?.dataset.first);
  for (const section of sections) section.hidden = section !== shown;
  for (const link of document.querySelectorAll('.verdicts th a')) {
    link.ariaCurrent = link.getAttribute('href') === `#${shown?.id}` ? 'true' : null;
  }
  if (shown) prepare(shown);
  return named;
}

addEventListener('hashchange', () => {
  const heading = showCase()?.querySelector('h2');
  heading?.focus({ preventScroll: true });
  heading?.scrollIntoView();
});
showCase();

document.querySelector('header')?.append(
  choice('Colours', ['Auto', 'Light', 'Dark'], (index) => {
    document.documentElement.style.colorScheme = ['light dark', 'light', 'dark'][index];
  }),
);
