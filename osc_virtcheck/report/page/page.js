'use strict';

const collator = new Intl.Collator('en', {numeric: true});

// A cell with no figure sorts last in both directions.
function sortBy(heading) {
  const body = heading.closest('table').tBodies[0];
  const sign = heading.getAttribute('aria-sort') === 'ascending' ? -1 : 1;
  for (const other of heading.parentElement.cells) {
    other.removeAttribute('aria-sort');
  }
  heading.setAttribute('aria-sort', sign > 0 ? 'ascending' : 'descending');

  const compare = heading.classList.contains('number')
    ? (a, b) => a - b
    : collator.compare;
  const entries = [...body.rows].map((row) => {
    const cell = row.cells[heading.cellIndex];
    return {row, key: cell.dataset.value ?? cell.textContent};
  });
  entries.sort((a, b) => !a.key - !b.key || sign * compare(a.key, b.key));
  body.replaceChildren(...entries.map((entry) => entry.row));
}

// A row stays if it holds every word that was typed.
function filterBy(input) {
  const words = input.value.toLowerCase().split(/\s+/);
  const rows = [...document.getElementById(input.dataset.table).tBodies[0].rows];
  for (const row of rows) {
    const text = [...row.cells].map((cell) => cell.textContent).join(' ');
    row.hidden = !words.every((word) => text.toLowerCase().includes(word));
  }
  const shown = rows.filter((row) => !row.hidden).length;
  input.nextElementSibling.value = input.value.trim()
    ? `${shown.toLocaleString('en')} of ${rows.length.toLocaleString('en')}`
    : '';
}

for (const button of document.querySelectorAll('.sortable thead button')) {
  button.addEventListener('click', () => sortBy(button.parentElement));
}
for (const input of document.querySelectorAll('input[data-table]')) {
  input.addEventListener('input', () => filterBy(input));
}

// A square of the map cannot lead to a row that a filter hides.
document.getElementById('map').addEventListener('click', (event) => {
  if (event.target.matches('a')) {
    const input = document.querySelector('input[data-table="hosts"]');
    input.value = '';
    filterBy(input);
  }
});

addEventListener('beforeprint', () => {
  for (const details of document.querySelectorAll('details')) {
    details.open = true;
  }
});
