// Sorts and filters the table of runs, which is whole without this.

const table = document.querySelector("#runs table");
const rows = [...table.tBodies[0].rows];
const headings = [...table.tHead.rows[0].cells];
const { compare } = new Intl.Collator("en", { numeric: true });

// A cell with no key comes last either way. Figures in different units, such as currencies, are never mixed.
function sortBy(heading) {
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of headings) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const order = heading.classList.contains("figure") ? (a, b) => a - b : compare;
  const sorted = rows.toSorted((...pair) => {
    const [a, b] = pair.map((row) => row.cells[heading.cellIndex].dataset);
    if (!a.key || !b.key) return !a.key - !b.key;
    return compare(a.unit ?? "", b.unit ?? "") || sign * order(a.key, b.key);
  });
  table.tBodies[0].append(...sorted);
}

function filter(query) {
  const words = query.toLowerCase().split(/\s+/);
  for (const row of rows) {
    const text = [...row.querySelectorAll(":scope > :not(.files)")].map((cell) => cell.textContent).join(" ").toLowerCase();
    row.hidden = !words.every((word) => text.includes(word));
  }
  const shown = rows.filter((row) => !row.hidden).length;
  const count = shown ? `${shown} of ${rows.length} runs` : "No run has all of those words.";
  document.querySelector("#filter output").value = query.trim() ? count : "";
}

if (rows.length > 1) {
  for (const heading of headings.filter((each) => !each.classList.contains("files"))) {
    const button = Object.assign(document.createElement("button"), { type: "button", onclick: () => sortBy(heading) });
    button.append(...heading.childNodes);
    heading.append(button);
  }
  document.querySelector("#filter input").oninput = (event) => filter(event.target.value);
  document.querySelector("#filter").hidden = false;
}
