// Building pages. Text only ever enters a page as a text node.

const CONTROLS = "a[href], button, input, select, textarea";
let usesKeyboard = false;
addEventListener("keydown", () => { usesKeyboard = true; }, true);
addEventListener("pointerdown", () => { usesKeyboard = false; }, true);

export function el(tag, properties = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(properties)) {
    if (name.includes("-") || name === "role") node.setAttribute(name, value);
    else node[name] = value;
  }
  return fill(node, ...children);
}

export function svg(tag, attributes = {}, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return fill(node, ...children);
}

const nameOf = (control) => control.ariaLabel ?? (control.labels?.[0]?.firstChild ?? control).textContent;

/** A child that stays and holds the focus is never taken out, since that would interrupt typing. */
function setChildren(node, children) {
  const at = children.findIndex((child) => child.parentNode === node && child.contains(document.activeElement));
  if (at < 0) return node.replaceChildren(...children);
  for (const old of [...node.childNodes]) if (old !== children[at]) old.remove();
  node.prepend(...children.slice(0, at));
  node.append(...children.slice(at + 1));
}

/** Replace a node's children. Someone who works by keyboard keeps their place among them. */
export function fill(node, ...children) {
  const focused = usesKeyboard && node.contains(document.activeElement) && document.activeElement;
  const name = focused && nameOf(focused);
  setChildren(node, children.flat(Infinity).filter((child) => child || child === 0));
  if (focused && focused !== document.activeElement) {
    const successor = focused.isConnected ? focused : [...node.querySelectorAll(CONTROLS)].find((control) => nameOf(control) === name);
    successor?.focus({ preventScroll: true });
  }
  return node;
}

/** With `once`, the second click of a double click is ignored, since it would act on whatever came next. */
export function button(text, onclick, { key, once, ...more } = {}) {
  const handler = guarded((event) => (once && event.detail > 1 ? null : onclick(event)));
  return el("button", { type: "button", onclick: handler, ...more }, text, key && el("kbd", { "aria-hidden": "true" }, key));
}

export function field(text, control) {
  return el("label", { className: "field" }, el("span", {}, text), control);
}

export function select(options, value, onchange) {
  const node = el("select", {}, Object.entries(options).map(([value, text]) => el("option", { value }, text)));
  node.value = value;
  node.onchange = guarded(() => {
    // While it has the focus, shortcuts count as typing.
    if (!usesKeyboard) node.blur();
    return onchange(node.value);
  });
  return node;
}

export const facts = (pairs, className = "") => el("dl", { className },
  pairs.filter(Boolean).map(([name, value]) => [el("dt", {}, name), el("dd", {}, value)]));

/** A table that turns into a list of cards on a phone. A row is a list of cells, each a node, text or null. */
export function table(headings, rows, className = "") {
  const cell = (content, at) => el("td", { "data-heading": headings[at] }, content);
  return el("table", { className },
    el("thead", {}, el("tr", {}, headings.map((text) => el("th", { scope: "col" }, text)))),
    el("tbody", {}, rows.map((cells) => el("tr", {}, cells.map(cell)))));
}

/** Buttons to turn the pages of a list. `total` may be a lower bound. */
export function pager(start, size, total, turnTo) {
  return total > size && el("div", { className: "row" },
    button("Previous", () => turnTo(Math.max(start - size, 0)), { disabled: start === 0 }),
    button("Next", () => turnTo(start + size), { disabled: start + size >= total }),
    el("span", { className: "muted" }, `Page ${Math.floor(start / size) + 1}`));
}

export function toast(text, tone = "good") {
  const node = el("p", { className: `toast ${tone}`, onclick: () => node.remove() }, text);
  fill(document.getElementById("toasts"), node);
  setTimeout(() => node.remove(), tone === "good" ? 3500 : 15000);
}

/** Ask before something that reaches far. Cancel has the focus, so that a second Enter does no harm. */
export function confirmed(title, content, action) {
  return new Promise((resolve) => {
    const dialog = el("dialog", { "aria-label": title }, el("h2", {}, title), content,
      el("div", { className: "row" },
        button("Cancel", () => dialog.close(), { autofocus: true, className: "last" }),
        button(action, () => dialog.close("yes"), { className: "primary", once: true })));
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };
    document.body.append(dialog);
    dialog.showModal();
  });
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

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const percent = (share) => `${(100 * share).toFixed(share < 0.01 ? 2 : share < 0.1 ? 1 : 0)}%`;
export const capitalise = (name) => name[0].toUpperCase() + name.slice(1);
