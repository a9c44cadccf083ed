// Shows the page that the address names. A page is { node, keys?, unsaved?, close? }.

import { appealsPage, countWaiting } from "./appeals.js";
import { cropsPage } from "./crops.js";
import { el, fill, guarded } from "./dom.js";
import { editorPage } from "./editor.js";
import { shortcuts } from "./keys.js";
import { labelPage } from "./label.js";
import { logPage } from "./log.js";
import { queuePage } from "./queue.js";
import { roundsPage } from "./rounds.js";
import { releaseClaim } from "./workflow.js";

const PAGES = { queue: queuePage, edit: editorPage, crops: cropsPage, appeals: appealsPage, rounds: roundsPage, label: labelPage, log: logPage };
const TABS = { edit: "queue", label: "rounds" };
let page, address;

const failure = (error) => el("div", { className: "sheet" },
  el("h1", {}, "This page cannot be shown"), el("p", { className: "bad" }, error.message), el("a", { href: "#queue" }, "Back to the queue"));

async function open() {
  if (page?.unsaved?.() && !confirm("Leave, and lose the changes that are not saved?")) return history.replaceState(null, "", address);
  const wanted = (address = location.hash || "#queue");
  const [name, ...parts] = wanted.slice(1).split("/");
  // The old page is still on the screen, and must not act on keys or take changes that would be lost.
  document.onkeydown = null;
  if (page) page.node.inert = true;
  page?.close?.();
  if (name !== "edit") await releaseClaim();
  const made = await (PAGES[name] ?? queuePage)(...parts).catch((error) => ({ node: failure(error) }));
  if (wanted !== address) return made.close?.();
  page = made;
  fill(document.querySelector("main"), page.node);
  document.onkeydown = shortcuts(page.keys ?? {});
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === `#${TABS[name] ?? name}` ? "page" : null;
  }
}

const reviewer = document.getElementById("reviewer");
try {
  // A name may have been typed while this script was loading.
  reviewer.value ||= localStorage.reviewer ?? "";
  reviewer.oninput = () => { localStorage.reviewer = reviewer.value; };
  reviewer.oninput();
} catch {
  // The browser blocks site data, so the name lasts only as long as this page.
}
window.onhashchange = guarded(open);
window.onbeforeunload = (event) => { if (page?.unsaved?.()) event.preventDefault(); };
window.onpagehide = releaseClaim;
guarded(open)();
guarded(countWaiting)();
setInterval(guarded(countWaiting), 60_000);
