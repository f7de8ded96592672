"use strict";
const FOUND_AT_ONCE = 50, FOUND_AT_FIRST = 10;
const all = (selector) => [...document.querySelectorAll(selector)];

function reveal(hash) {
  const target = document.getElementById(hash.slice(1));
  if (!target) return;
  if (target.tagName === "DETAILS") target.open = true;
  target.scrollIntoView();
}

document.addEventListener("click", (event) => {
  const link = event.target.closest('a[href^="#"]');
  if (!link) return;
  // In a notebook's frame the link would load the notebook itself.
  if (location.protocol === "about:") event.preventDefault();
  reveal(link.getAttribute("href"));
});
addEventListener("hashchange", () => reveal(location.hash));
reveal(location.hash);

const opener = document.getElementById("open-all");
function openAll(open) {
  for (const section of all("details")) section.open = open;
  opener.textContent = open ? "Close all" : "Open all";
}
opener.addEventListener("click", () => openAll(opener.textContent === "Open all"));
addEventListener("beforeprint", () => openAll(true));

function sortBy(heading) {
  const table = heading.closest("table"), was = heading.getAttribute("aria-sort");
  const down = was ? was === "ascending" : heading.classList.contains("n");
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", down ? "descending" : "ascending");
  const cell = (row) => row.cells[heading.cellIndex];
  const rows = [...table.tBodies[0].rows];
  const number = (row) => Number(cell(row).dataset.v ?? -Number.MAX_VALUE);
  const compare = rows.some((row) => "v" in cell(row).dataset)
    ? (a, b) => number(a) - number(b)
    : (a, b) => cell(a).textContent.localeCompare(cell(b).textContent, "en", { numeric: true });
  table.tBodies[0].append(...rows.sort((a, b) => (down ? compare(b, a) : compare(a, b))));
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

for (const heading of all(".sortable thead th")) {
  heading.append(element("button", { type: "button", onclick: () => sortBy(heading) }, ...heading.childNodes));
}

const { labels, pages } = JSON.parse(document.getElementById("search-data").textContent);
const box = document.getElementById("search");

function numbered(value, className, content) {
  const cell = element("td", { className }, content);
  cell.dataset.v = value;
  return cell;
}

function foundRow([page, rows, id, share]) {
  const name = [element("b", { className: "id" }, `#${id}`), " ", element("bdi", {}, labels[id])];
  return element(
    "tr",
    {},
    element("td", { className: "page" }, element("code", {}, page)),
    numbered(rows, "n", rows.toLocaleString("en")),
    numbered(id, "who", element("a", { href: `#cocluster-${id}` }, ...name)),
    numbered(share, "n", `${(100 * share).toFixed(1)}%`),
  );
}

function search() {
  const typed = box.value.toLowerCase().replace(/^\s*https?:\/\/[^/]*|(?<=[^/])\/\s*$/g, "");
  const words = typed.split(/\s+/).filter(Boolean);
  const found = pages.filter(([page]) => words.every((word) => page.toLowerCase().includes(word)));
  const shown = found.slice(0, words.length ? FOUND_AT_ONCE : FOUND_AT_FIRST);
  document.getElementById("found").replaceChildren(...shown.map(foundRow));
  for (const heading of all("#page_index th")) heading.removeAttribute("aria-sort");
  const some = shown.length < found.length ? `The ${shown.length} most used of ` : "";
  document.getElementById("matches").textContent = `${some}${found.length.toLocaleString("en")} found`;
}
box.addEventListener("input", search);
search();
