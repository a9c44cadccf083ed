// Shows the page that the address names. A page is { node, keys?, unsaved? }.

import { appealsPage, countWaiting } from "./appeals.js";
import { el, fill, guarded, shortcuts } from "./dom.js";
import { editorPage } from "./editor.js";
import { labelPage } from "./label.js";
import { queuePage } from "./queue.js";
import { roundsPage } from "./rounds.js";

const PAGES = { queue: queuePage, edit: editorPage, appeals: appealsPage, rounds: roundsPage, label: labelPage };
const TABS = { edit: "queue", label: "rounds" };
let page, address;

async function open() {
  if (page?.unsaved?.() && !confirm("Leave, and lose the changes that are not saved?")) {
    history.replaceState(null, "", address);
    return;
  }
  const wanted = (address = location.hash || "#queue");
  const [name, ...parts] = wanted.slice(1).split("/");
  const made = await (PAGES[name] ?? queuePage)(...parts)
    .catch((error) => ({ node: el("p", { className: "empty bad" }, error.message) }));
  if (wanted !== address) return;
  page = made;
  fill(document.querySelector("main"), page.node);
  document.onkeydown = shortcuts(page.keys ?? {});
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === `#${TABS[name] ?? name}` ? "page" : null;
  }
}

const reviewer = document.getElementById("reviewer");
reviewer.value = localStorage.reviewer ?? "";
reviewer.oninput = () => { localStorage.reviewer = reviewer.value; };
window.onhashchange = guarded(open);
window.onbeforeunload = (event) => { if (page?.unsaved?.()) event.preventDefault(); };
guarded(open)();
guarded(countWaiting)();
setInterval(guarded(countWaiting), 60_000);
