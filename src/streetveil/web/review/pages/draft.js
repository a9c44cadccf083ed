// A file's edits and its run's, as a reviewer changes them: what is unsaved, undo, and merging.
// Until it is saved, an edit may have a `memo`: the un-hiding that it `replaces`, and its earlier `keyframes`.

import { counted } from "./dom.js";
import { History } from "./history.js";

export const SCOPES = ["file", "run"];
const NOUNS = { hide: "a hidden area", keep: "a zone to keep sharp", remove: "the un-hiding of a region" };

// The server leaves out defaults and adds a checksum, so edits are compared by this.
export const keyOf = (edit) => JSON.stringify(
  [edit.action, edit.label ?? "other", edit.bbox, edit.size, edit.exact, edit.keyframes?.map(({ frame, bbox }) => [frame, bbox])]);

function without(edits, others) {
  const keys = new Set(others.map(keyOf));
  return edits.filter((edit) => !keys.has(keyOf(edit)));
}

const byScope = (make) => Object.fromEntries(SCOPES.map((scope) => [scope, make(scope)]));

export class Draft extends History {
  /** How many files its run has, once they are counted. */
  runFiles = null;

  constructor(picture) {
    super(byScope((scope) => structuredClone(picture.sets[scope].edits)));
    this.picture = picture;
  }

  get all() { return SCOPES.flatMap((scope) => this.value[scope]); }

  get saved() { return SCOPES.flatMap((scope) => this.picture.sets[scope].edits); }

  /** What a save would change, each with its scope and a sentence. */
  get changes() {
    return SCOPES.flatMap((scope) => {
      const [stored, now] = [this.picture.sets[scope].edits, this.value[scope]];
      const describe = (verb) => (edit) => ({ scope, text: `${verb} ${NOUNS[edit.action]}, on ${this.describeReach(scope, edit)}.` });
      return [...without(stored, now).map(describe("Delete")), ...without(now, stored).map(describe("Add"))];
    });
  }

  /** What to send. The file's own revision always goes along, so that the server can refuse a stale view. */
  get sets() {
    const scopes = new Set(["file", ...this.changes.map(({ scope }) => scope)]);
    const copy = (scope) => structuredClone(this.value[scope]).map(({ memo, ...edit }) => edit);
    return Object.fromEntries([...scopes].map((scope) => [scope, { revision: this.picture.sets[scope].revision, edits: copy(scope) }]));
  }

  /** Where an edit is now, as { scope, at }, or null. A save can change the order. */
  locate(scope, edit) {
    const at = this.value[scope].findLastIndex((other) => keyOf(other) === keyOf(edit));
    return at < 0 ? null : { scope, at };
  }

  describeReach(scope, { keyframes }) {
    const { run, frames } = this.picture;
    if (scope === "run") return `all of the run ${run}${this.runFiles ? `: ${counted(this.runFiles, "file")}` : ""}`;
    if (keyframes) return `frames ${keyframes[0].frame} to ${keyframes.at(-1).frame}`;
    return frames ? "the whole clip" : "this picture";
  }

  /**
   * Take in what the server has now, after our own `sent` sets if any. Other people's changes enter
   * every state of the history, so that undo takes back only our own steps.
   */
  merge(picture, sent = {}) {
    const isReplaced = picture.sha256 !== this.picture.sha256;
    const base = byScope((scope) => structuredClone((sent[scope] ?? this.picture.sets[scope]).edits));
    this.rewrite((state) => byScope((scope) => {
      const theirs = picture.sets[scope].edits;
      const kept = without(theirs, without(base[scope], state[scope]));
      // On another original, only what hides may stay, and it must be scaled.
      const added = without(without(state[scope], base[scope]), theirs)
        .flatMap((edit) => (!isReplaced ? [edit] : edit.action === "hide" ? [{ size: this.picture.size_wh, ...edit }] : []));
      return structuredClone([...kept, ...added]);
    }));
    this.picture = picture;
  }
}
