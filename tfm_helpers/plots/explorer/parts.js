// Small pieces for the other files. Text only ever becomes a text node, never HTML.

export const ROOMY = 32; // with more tokens than this, they are packed closely and lose their numbers

export function element(tag, className = "", ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

/** Like `replaceChildren`, but only what differs is touched: new nodes are slow in a large page. */
export function update(parent, children) {
  const old = [...parent.childNodes];
  children.forEach((child, i) => {
    const [now, next] = [old[i], typeof child === "string" ? new Text(child) : child];
    if (!now) parent.append(next);
    else if (now.nodeName !== next.nodeName || now.nodeName === "CANVAS") now.replaceWith(next);
    else if (now instanceof Text) {
      if (now.data !== next.data) now.data = next.data;
    } else if (!now.isEqualNode(next)) {
      for (const name of new Set([...now.getAttributeNames(), ...next.getAttributeNames()])) {
        const value = next.getAttribute(name);
        if (value === null) now.removeAttribute(name);
        else if (value !== now.getAttribute(name)) now.setAttribute(name, value);
      }
      update(now, [...next.childNodes]);
    }
  });
  for (const spare of old.slice(children.length)) spare.remove();
}

export const fill = (text, fields) => text.replace(/\{(\w+)\}/g, (_, name) => fields[name]);
export const range = (count) => Array.from({ length: count }, (_, i) => i);
export const sum = (numbers) => numbers.reduce((total, x) => total + x, 0);
export const visible = (token) => token.replace(/\n/g, "↵").replace(/^\s+$|^$/, "␣");

export function decimal(x, digits = 2) {
  const text = Math.abs(x) >= 1e5 ? x.toExponential(1) : x.toFixed(digits);
  return text.replace(/^-(?=[0.]+$)/, "").replace("Infinity", "∞").replace(/^-/, "−");
}

/** The places of the `count` largest numbers, largest first. */
export const largest = (numbers, count) =>
  range(numbers.length).sort((a, b) => (numbers[b] || 0) - (numbers[a] || 0)).slice(0, count);

/** The weight that gets the full colour. Even weights stay pale, however small they are. */
export const fullColour = (weights, keys) =>
  weights.reduce((top, weight) => (weight > top ? weight : top), Math.min(1, 3 / keys));

/** A (heads, rows, columns) tensor that came as bytes. */
export class Tensor {
  constructor({ shape, bytes }, Type) {
    [this.heads, this.rows, this.columns] = shape;
    this.numbers = new Type(bytes.buffer.slice(bytes.byteOffset, bytes.byteOffset + bytes.byteLength));
  }

  matrix(head) {
    const size = this.rows * this.columns;
    return this.numbers.subarray(head * size, (head + 1) * size);
  }

  row(head, row) {
    return Array.from(this.matrix(head).subarray(row * this.columns, (row + 1) * this.columns));
  }
}

/** Buttons of which one is chosen. They are one stop for Tab, and the arrow keys move among them. */
export class Choice {
  constructor(className, label, choose) {
    this.node = element("div", `ax-choice ${className}`);
    this.node.setAttribute("role", "radiogroup");
    this.node.setAttribute("aria-label", label);
    this.buttons = [];
    this.node.addEventListener("click", (event) => {
      const index = this.indexAt(event);
      if (index < 0) return;
      this.buttons[index].focus({ preventScroll: true }); // JupyterLab would focus the cell
      choose(index);
    });
    this.node.addEventListener("keydown", (event) => {
      const [now, last] = [this.indexAt(event), this.buttons.length - 1];
      const moves = { ArrowLeft: now - 1, ArrowUp: now - 1, ArrowRight: now + 1, ArrowDown: now + 1 };
      const next = { ...moves, Home: 0, End: last }[event.key];
      if (next === undefined || event.altKey || event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      event.stopPropagation();
      if (!this.buttons[next]) return;
      this.buttons[next].focus();
      choose(next);
    });
  }

  indexAt(event) {
    return this.buttons.indexOf(event.target.closest("button"));
  }

  /** One button for each list of contents. Buttons are reused, so that the focus stays. */
  offer(contents) {
    for (const spare of this.buttons.splice(contents.length)) spare.remove();
    contents.forEach((content, i) => {
      if (!this.buttons[i]) {
        this.buttons[i] = this.node.appendChild(element("button"));
        this.buttons[i].type = "button";
        this.buttons[i].setAttribute("role", "radio");
      }
      update(this.buttons[i], content);
    });
  }

  mark(chosen) {
    this.buttons.forEach((button, i) => {
      button.setAttribute("aria-checked", i === chosen);
      button.tabIndex = i === Math.max(chosen, 0) ? 0 : -1;
    });
  }
}
