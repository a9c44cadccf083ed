// Audits, and rounds of tiles to train on.

import { api } from "./api.js";
import { button, el, field, select, table } from "./dom.js";

const PURPOSES = { audit: "Audit: measure misses", training: "Training: improve the model" };

export async function roundsPage() {
  const rounds = await api("rounds");
  const purpose = select(PURPOSES, "audit", () => {});
  const tiles = el("input", { type: "number", min: 1, value: 200 });
  const draw = button("Draw a round", async () => {
    draw.disabled = true;
    const drawn = await api("rounds", "POST", { purpose: purpose.value, tiles: +tiles.value }).finally(() => { draw.disabled = false; });
    location.hash = `#label/${drawn.round}`;
  }, { className: "primary", once: true });
  const cells = (round) => [
    `${round.id}. ${PURPOSES[round.purpose]}`,
    new Date(1000 * round.time_s).toLocaleDateString("en-GB", { dateStyle: "medium" }),
    [el("progress", { max: round.jobs || 1, value: round.done, "aria-label": "Tiles labelled" }), ` ${round.done} of ${round.jobs}`,
      round.dropped > 0 && `, and ${round.dropped} dropped with their files`],
    el("div", { className: "row" },
      round.done + round.dropped < round.jobs && el("a", { href: `#label/${round.id}` }, "Label"),
      round.purpose === "audit" && round.done > 0 && el("a", { href: `api/rounds/${round.id}/report`, target: "_blank" }, "Report")),
  ];
  const node = el("div", { className: "sheet" },
    el("h1", {}, "Audit and labelling"),
    el("p", { className: "muted" }, "An audit draws tiles evenly over classes and sizes, and gives the miss rate of each. "
      + "A training round favours tiles on which views disagree. One tile in twenty is also labelled blind, to measure the labelling."),
    el("div", { className: "row" }, field("Purpose", purpose), field("About how many tiles", tiles), draw),
    rounds.length > 0 && table(["Round", "Drawn", "Labelled", "Open"], rounds.reverse().map(cells)));
  return { node };
}
