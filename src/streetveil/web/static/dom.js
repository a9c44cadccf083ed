// Building pages, and talking to the server. Text only ever enters a page as a text node.

export function el(tag, properties = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(properties)) {
    if (name.includes("-") || name === "role") node.setAttribute(name, value);
    else node[name] = value;
  }
  return fill(node, ...children);
}

export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

export function button(text, onclick, { key, ...more } = {}) {
  return el("button", { type: "button", onclick: guarded(onclick), ...more },
    text, key && el("kbd", { "aria-hidden": "true" }, key));
}

export function field(text, control) {
  return el("label", { className: "field" }, el("span", {}, text), control);
}

export function select(options, value, onchange) {
  const node = el("select", {}, Object.entries(options).map(([value, text]) => el("option", { value }, text)));
  node.value = value;
  node.onchange = guarded(() => { node.blur(); return onchange(node.value); });
  return node;
}

export function toast(text, tone = "good") {
  const node = el("p", { className: `toast ${tone}`, onclick: () => node.remove() }, text);
  fill(document.getElementById("toasts"), node);
  setTimeout(() => node.remove(), tone === "good" ? 2500 : 15000);
}

/** Wrap a handler so that its errors are shown to the user. */
export function guarded(handler) {
  return async (...given) => {
    try {
      await handler(...given);
    } catch (error) {
      toast(error.message, "bad");
    }
  };
}

export async function api(path, method = "GET", body) {
  const headers = {
    "Content-Type": "application/json",
    "X-Reviewer": encodeURIComponent(localStorage.reviewer ?? ""),
  };
  const reply = await fetch(`api/${path}`, { method, headers, body: JSON.stringify(body) })
    .catch(() => { throw new Error("The server does not answer. Your changes are still here: try again."); });
  const result = await reply.json().catch(() => null);
  if (reply.ok) return result;
  throw Object.assign(new Error(result?.detail ?? reply.statusText), { status: reply.status });
}

/** Make a listener for shortcuts such as "ctrl+z" or "shift+arrowleft". It ignores typing in fields. */
export function shortcuts(actions) {
  return (event) => {
    const control = event.ctrlKey || event.metaKey;
    const name = `${control ? "ctrl+" : ""}${event.shiftKey ? "shift+" : ""}${event.key.toLowerCase()}`;
    const action = actions[name] ?? (!control && actions[event.key]);
    const typing = event.target.matches("input:not([type=range]), textarea, select");
    const pressing = name === "enter" && event.target.matches("a, button:focus-visible");
    if (!action || pressing || (typing && !control) || event.altKey) return;
    event.preventDefault();
    // A key that is held down must not sign off pictures that nobody has seen.
    if (event.repeat && name === "enter") return;
    guarded(action)();
  };
}

/** A value with undo and redo. */
export class History {
  constructor(value) {
    [this.value, this.past, this.future] = [value, [], []];
  }

  change(alter) {
    this.past.push(structuredClone(this.value));
    this.future = [];
    alter(this.value);
  }

  undo() { this.#move(this.past, this.future); }

  redo() { this.#move(this.future, this.past); }

  #move(from, to) {
    if (!from.length) return;
    to.push(this.value);
    this.value = from.pop();
  }
}

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
