// What the site does beyond its theme: it fits narrow screens, tidies search, saves files offline,
// and serves the keyboard.

// MathJax starts after this script, and would make each formula a Tab stop.
if (window.MathJax?.options) MathJax.options.menuOptions = { settings: { inTabOrder: false } };

function fitFormulas() {
  for (const box of document.querySelectorAll("div.math")) {
    box.style.fontSize = "";
    const formula = box.querySelector("mjx-math"), width = formula?.getBoundingClientRect().width;
    if (width > box.clientWidth) box.style.fontSize = `${Math.max(70, (98 * box.clientWidth) / width)}%`;
  }
}

// A table that is too wide or too cramped becomes a list of its rows, in which each cell names its column.
function fitTables() {
  for (const table of document.querySelectorAll("article table.table")) {
    table.classList.remove("stacked");
    const cramped = innerWidth <= 600 && [...table.rows].some((row) => row.offsetHeight > 170);
    if (!cramped && table.offsetWidth <= table.parentElement.clientWidth + 1) continue;
    const names = [...table.querySelectorAll("th")].map((cell) => cell.innerText);
    for (const cell of table.querySelectorAll("td")) cell.dataset.column = names[cell.cellIndex] ?? "";
    table.classList.add("stacked");
  }
}

function fit() {
  fitFormulas();
  fitTables();
}

addEventListener("load", () => Promise.resolve(window.MathJax?.startup?.promise).then(fit));
addEventListener("resize", fit);
addEventListener("toggle", fit, true);

// This must run before the search page's own listener, which begins the search.
document.addEventListener("readystatechange", () => {
  if (typeof Search === "undefined" || Search.usualText) return;
  Search.usualText = Search.htmlToText;
  Search.htmlToText = (html, anchor) => {
    const page = new DOMParser().parseFromString(html, "text/html");
    page.querySelectorAll("div.math, details.hide, .stamp, .onlyprint").forEach((part) => part.remove());
    page.querySelectorAll("[data-plain]").forEach((formula) => formula.replaceWith(formula.dataset.plain));
    return Search.usualText(page.documentElement.outerHTML, anchor);
  };
  // Two papers may each have a Figure 3, so a result names the paper that its page belongs to.
  const usualSearch = Search._performSearch;
  Search._performSearch = (...query) =>
    usualSearch(...query).map(([page, title, ...rest]) => {
      const paper = Search._index.papers?.[page];
      return [page, paper ? `${paper} > ${title}` : title, ...rest];
    });
});

// A result with no anchor opens at the words that were sought, by a text fragment.
addEventListener("click", (event) => {
  const link = event.target.closest?.("ul.search a"), query = new URLSearchParams(location.search).get("q")?.trim();
  if (!link || link.hash || !query) return;
  const texts = new Set([query, ...query.split(/\s+/).filter((word) => word.length > 3)]);
  link.hash = `:~:${[...texts].map((text) => `text=${encodeURIComponent(text).replaceAll("-", "%2D")}`).join("&")}`;
});

// From file://, each download has a twin that is a script, and hands over its bytes.
addEventListener("click", (event) => {
  const link = event.target.closest?.("a.download");
  if (!link || location.protocol !== "file:" || link.pathname.endsWith(".whl")) return;
  event.preventDefault();
  const save = (content) => {
    const bytes = Uint8Array.from(atob(content), (character) => character.charCodeAt(0));
    const download = decodeURIComponent(link.pathname.split("/").pop());
    Object.assign(document.createElement("a"), { href: URL.createObjectURL(new Blob([bytes])), download }).click();
  };
  document.head.append(Object.assign(document.createElement("script"), { src: `${link.href}.js`, save }));
});

addEventListener("DOMContentLoaded", () => {
  const names = {
    "#pst-primary-sidebar-modal, .primary-toggle": "Chapters",
    "#pst-secondary-sidebar-modal, .secondary-toggle": "On this page",
    "#pst-search-dialog": "Search",
  };
  for (const [parts, name] of Object.entries(names)) {
    document.querySelectorAll(parts).forEach((part) => part.setAttribute("aria-label", name));
  }
});

// The theme takes the focus from these buttons when they are pressed, and so cannot give it back.
addEventListener("click", (event) => {
  const button = event.target.closest?.(".theme-switch-button, .search-button, .primary-toggle, .secondary-toggle");
  if (!button) return;
  requestAnimationFrame(() => {
    const dialog = document.querySelector("dialog[open]");
    if (!dialog) return button.focus();
    dialog.returnValue = "";
    dialog.addEventListener("close", () => dialog.returnValue || button.focus(), { once: true });
  });
}, true);

// A link to a section of this page loads nothing, so its drawer would stay open. As the drawer closes,
// the theme gives the focus back to where it was, and only after that can the section take it.
addEventListener("click", (event) => {
  const link = event.target.closest?.("dialog a[href]"), drawer = link?.closest("dialog");
  if (!link) return;
  const section = link.pathname === location.pathname && document.getElementById(decodeURIComponent(link.hash.slice(1)));
  if (section) {
    section.tabIndex = -1;
    section.style.outline = "none";
    drawer.addEventListener("close", () => section.focus({ preventScroll: true }), { once: true });
  }
  drawer.close("followed");
});
