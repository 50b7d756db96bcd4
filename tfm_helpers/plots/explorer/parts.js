// Small pieces and pictures for the other files. Text only ever becomes a text node, never HTML.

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

// The heat maps, the lines from a query to its keys, and the table of all heads.

// Both are see-through, so that they suit a light and a dark page.
const BLUE = [23, 128, 214];
const GREY = [128, 128, 128, 70];
const MOST_COLUMNS = 16;

/** One pixel for each weight; the style sheet stretches it. Grey is masked, or not a number. */
export function heatMap(weights, mask, rows, columns) {
  const canvas = Object.assign(element("canvas"), { width: columns, height: rows });
  const image = new ImageData(columns, rows);
  // In a large map, one extreme weight would leave all the others too pale to see.
  const peaks = range(rows).map((row) => fullColour(weights.subarray(row * columns, (row + 1) * columns), columns));
  const [pixels, top] = [image.data, rows > ROOMY ? sum(peaks) / rows : Math.max(...peaks)];
  for (let i = 0; i < weights.length; i++) {
    const grey = (mask && !mask[i]) || Number.isNaN(weights[i]);
    for (let c = 0; c < 3; c++) pixels[4 * i + c] = grey ? GREY[c] : BLUE[c];
    pixels[4 * i + 3] = grey ? GREY[3] : (255 * weights[i]) / top;
  }
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

export function shade(node, weight, top, allowed) {
  node.style.backgroundColor = `rgba(${BLUE}, ${(0.7 * (weight || 0)) / top})`;
  node.classList.toggle("ax-masked", !allowed);
}

/** A curve from the query down to each key, as thick as its weight. */
export function drawLines(svg, from, to, weights) {
  const [top, height] = [fullColour(weights, weights.length), svg.clientHeight];
  const lines = range(to.length).filter((key) => weights[key] > 0.002).map((key) => {
    const line = document.createElementNS(svg.namespaceURI, "path");
    const [x, middle, share] = [to[key], height / 2, weights[key] / top];
    line.setAttribute("d", `M${from} 0 C${from} ${middle} ${x} ${middle} ${x} ${height}`);
    line.setAttribute("stroke-width", 0.75 + 6 * share);
    line.setAttribute("stroke", `rgba(${BLUE}, ${0.15 + 0.75 * share})`);
    return line;
  });
  update(svg, lines);
}

/** A row for each head, of one query's weights. A long sentence gets its strongest keys only. */
export function headsTable({ weights, mask }, query, tokens, texts) {
  const rows = range(weights.heads).map((head) => weights.row(head, query));
  const peaks = tokens.map((_, key) => Math.max(...rows.map((row) => row[key])));
  const keys = largest(peaks, MOST_COLUMNS).sort((a, b) => a - b);
  const top = fullColour(peaks, tokens.length);
  const titles = keys.map((key) => element("th", "", visible(tokens[key])));
  const table = element("table", "ax-by-head", element("tr", "", element("td"), ...titles));
  rows.forEach((row, head) => {
    const allowed = mask?.row(head, query);
    const cells = keys.map((key) => {
      const open = !allowed || allowed[key];
      const cell = element("td", "", open ? decimal(row[key]) : "–");
      shade(cell, row[key], top, open);
      return cell;
    });
    table.append(element("tr", "", element("th", "", fill(texts.head, { head })), ...cells));
  });
  const counts = { shown: keys.length, count: tokens.length };
  if (keys.length < tokens.length) table.createCaption().append(fill(texts.strongest, counts));
  return table;
}
