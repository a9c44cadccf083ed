// The published files, riskiest first.

import { api, button, counted, el, field, fill, guarded, select } from "./dom.js";

const filters = { state: "open", concern: "any", text: "", start: 0 };
const STATES = { open: "To review", reviewed: "Reviewed", all: "All" };
const CONCERNS = {
  any: "Any", near_misses: "Near misses", fallbacks: "Fallbacks", flags: "Flagged places", over_budget: "Over the area budget",
};

const fetched = (changes) => api(`queue?${new URLSearchParams({ ...filters, ...changes })}`);
const addressOf = (row) => `#edit/${row.key}/${row.frame ?? 0}`;

/** The address of the riskiest file that is still to be reviewed, under the present filters. */
export async function nextInQueue() {
  const [row] = (await fetched({ state: "open", start: 0 })).rows;
  return row ? addressOf(row) : "#queue";
}

export async function queuePage() {
  const [progress, list] = [el("div", { className: "progress" }), el("div")];
  let asked = 0;

  async function refresh(changes) {
    Object.assign(filters, { start: 0 }, changes);
    const [turn, queue] = [++asked, await fetched()];
    if (turn !== asked) return;
    fill(progress,
      el("progress", { max: queue.files || 1, value: queue.reviewed }),
      `${queue.reviewed.toLocaleString("en")} of ${counted(queue.files, "file")} reviewed`,
      queue.stale > 0 && el("span", { className: "unsure" }, `${counted(queue.stale, "file")} still to be redacted again`));
    const turnTo = (text, start) => button(text, () => refresh({ start }), { disabled: start < 0 || start >= queue.matching });
    fill(list,
      queue.troubles.map((text) => el("p", { className: "bad" }, text)),
      queue.rows.length ? table(queue.rows) : el("p", { className: "empty" }, "No file is left under these filters."),
      queue.matching > queue.page && el("div", { className: "row" },
        turnTo("Previous", filters.start - queue.page), turnTo("Next", filters.start + queue.page),
        `${filters.start + 1} to ${filters.start + queue.rows.length} of ${queue.matching}`));
  }

  await refresh();
  const search = el("input", { type: "search", value: filters.text, oninput: guarded(() => refresh({ text: search.value })) });
  const start = async () => { location.hash = await nextInQueue(); };
  const exported = { "edits.json": "Edits, for blur --edits", "log.csv": "Log", "appeals.csv": "Appeals" };
  const node = el("div", { className: "sheet" },
    el("h1", {}, "Queue"), progress,
    el("div", { className: "row" },
      field("Show", select(STATES, filters.state, (state) => refresh({ state }))),
      field("Concern", select(CONCERNS, filters.concern, (concern) => refresh({ concern }))),
      field("File or run", search),
      button("Review the riskiest", start, { className: "primary last", key: "Enter" })),
    list,
    el("p", { className: "row muted" }, "Download:",
      Object.entries(exported).map(([name, text]) => el("a", { href: `api/exports/${name}` }, text))));
  return { node, keys: { enter: start } };
}

function table(rows) {
  const headings = ["File", "Risk", "Near misses", "Fallbacks", "Flagged", "Blurred", "Reviewed by"];
  return el("table", {},
    el("thead", {}, el("tr", {}, headings.map((text) => el("th", {}, text)))),
    el("tbody", {}, rows.map((row) => el("tr", {},
      el("td", {}, el("a", { href: addressOf(row) }, row.name), row.frame !== null && el("span", { className: "tag" }, "video")),
      [row.risk.toFixed(1), row.near_misses, row.fallbacks, row.flags].map((value) => el("td", {}, value || "–")),
      el("td", { className: row.over_budget ? "unsure" : "" }, `${(100 * row.blurred_share).toFixed(2)}%`, row.over_budget && ", over budget"),
      el("td", {}, row.reviewer ?? "–")))));
}
