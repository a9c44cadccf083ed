// What reviewers did, latest first, and the downloads.

import { api, query, requestCounter } from "./api.js";
import { counted, el, fill, pager, table } from "./dom.js";

const DOWNLOADS = { "log.csv": "This log", "appeals.csv": "Appeals", "edits.json": "Edits, for blur --edits" };

function cells(entry) {
  const scope = { run: `The run ${entry.name}: ${counted(entry.files ?? 0, "file")}`, place: "Every photo of the place" };
  return [
    new Date(1000 * entry.time_s).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" }), entry.reviewer,
    scope[entry.scope] ?? entry.name,
    [entry.summary || entry.detail, entry.event === "unhide" && el("span", { className: "tag unsure" }, "may expose")],
    entry.ticket && el("code", {}, entry.ticket),
  ];
}

export async function logPage() {
  const list = el("div");
  const requests = requestCounter();

  async function load(start) {
    const isLatest = requests.start();
    const { rows, page, has_more: hasMore } = await api(`log${query({ start })}`);
    if (!isLatest()) return;
    fill(list,
      rows.length ? table(["Time", "Reviewer", "Scope", "Change", "For ticket"], rows.map(cells), "log") : el("p", { className: "empty" }, "Nobody has changed anything yet."),
      pager(start, page, start + rows.length + hasMore, load));
  }

  await load(0);
  const links = Object.entries(DOWNLOADS).map(([name, text]) => el("a", { href: `api/exports/${name}` }, text));
  return { node: el("div", { className: "sheet" }, el("h1", {}, "Log"), el("p", { className: "row muted" }, "Download:", links), list) };
}
