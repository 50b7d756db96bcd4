// One query's attention, worked out again from the model's own queries, keys, mask and values.

import { Choice, decimal, element, fill, range, sum, update, visible } from "./parts.js";

const STEPS = ["Scores", "Scale", "Mask", "Softmax", "Sum"];
const AT_ONCE = 8; // numbers of a vector

export function workOut(tensors, head, place) {
  const query = tensors.query.row(head, place);
  const keys = range(tensors.key.rows).map((j) => tensors.key.row(head, j));
  const values = keys.map((_, j) => tensors.value.row(head, j));
  const allowed = tensors.mask?.row(head, place) ?? keys.map(() => 1);

  const scores = keys.map((key) => sum(key.map((x, i) => x * query[i])));
  const scaled = scores.map((score) => score / Math.sqrt(query.length));
  const masked = scaled.map((score, j) => (allowed[j] ? score : -Infinity));
  // Taking the largest score off first changes no weight, and keeps the powers from overflowing.
  const top = Math.max(...masked);
  const powers = masked.map((score) => Math.exp(score - top));
  const total = sum(powers);
  const weights = powers.map((power, j) => (allowed[j] ? power / total : 0));
  const products = values.map((value, j) => value.map((x) => weights[j] * x));
  const output = values[0].map((_, i) => sum(products.map((product) => product[i])));
  return { query, keys, values, allowed, scores, scaled, masked, weights, products, output };
}

export class Steps {
  constructor(texts, redraw) {
    Object.assign(this, { texts, step: 0 });
    this.choice = new Choice("ax-tabs ax-step", texts.allSteps, (step) => {
      this.step = step;
      redraw();
    });
    this.choice.offer(STEPS.map((name) => [texts[`step${name}`]]));
    this.part = element("select");
    this.part.setAttribute("aria-label", texts.parts);
    this.part.addEventListener("change", redraw);
    this.about = element("p", "ax-about");
    this.sheet = element("div", "ax-sheet");
    const bar = element("div", "ax-bar", this.choice.node, this.part);
    this.node = element("div", "ax-steps", bar, this.about, this.sheet);
  }

  draw(tensors, head, place, tokens) {
    const work = workOut(tensors, head, place);
    const name = STEPS[this.step];
    this.choice.mark(this.step);
    this.offerParts(name === "Sum" ? work.output.length : work.query.length);
    this.part.hidden = this.part.length < 2 || (name !== "Scores" && name !== "Sum");
    update(this.about, [this.explain(name, work)]);

    const columns = this.columns(name, work);
    const line = (tag, title, cell) =>
      element("tr", "", element("th", "", title), ...columns.map((c) => element(tag, c.style, cell(c) ?? "")));
    const top = element("thead", "", line("th", this.texts.token, (c) => c.title));
    if (name === "Scores") top.prepend(line("td", this.texts.queryVector, (c) => c.above));
    const body = element("tbody");
    tokens.forEach((token, j) => {
      const row = body.appendChild(line("td", visible(token), (c) => c.cell(j)));
      row.classList.toggle("ax-masked", this.step >= 2 && !work.allowed[j]);
    });
    const table = element("table", "", top, body);
    if (this.step >= 3) table.createTFoot().append(line("td", this.texts.total, (c) => c.below));
    update(this.sheet, [table]);
  }

  explain(name, { query, allowed }) {
    const [width, count] = [query.length, allowed.length];
    const hidden = count - sum(allowed);
    if (name === "Mask" && !hidden) name = "NoMask";
    if (name === "Softmax" && hidden === count) name = "Empty";
    return fill(this.texts[`about${name}`], { width, root: decimal(Math.sqrt(width)), hidden, count });
  }

  /** The table's columns at one step. The last is the step's result. */
  columns(name, work) {
    const { texts } = this;
    const first = this.part.selectedIndex * AT_ONCE;
    const written = (vector) =>
      vector.slice(first, first + AT_ONCE).map((x) => decimal(x).padStart(5)).join(" ");
    const vectors = (title, rows) => ({ title, style: "ax-vector", cell: (j) => written(rows[j]) });
    const numbers = (title, rows) => ({ title, style: "ax-number", cell: (j) => decimal(rows[j]) });
    const powers = work.masked.map(Math.exp);
    const all = {
      keys: { ...vectors(texts.keyVector, work.keys), above: written(work.query) },
      scores: numbers(texts.score, work.scores),
      scaled: numbers(texts.scaled, work.scaled),
      masked: numbers(texts.afterMask, work.masked),
      powers: { ...numbers("exp", powers), below: decimal(sum(powers)) },
      weights: {
        title: texts.weight,
        style: "ax-number ax-weight",
        cell: (j) => withBar(work.weights[j]),
        below: decimal(sum(work.weights), 3),
      },
      values: vectors(texts.valueVector, work.values),
      products: { ...vectors(texts.product, work.products), below: written(work.output) },
    };
    return {
      Scores: [all.keys, all.scores],
      Scale: [all.scores, all.scaled],
      Mask: [all.scores, all.scaled, all.masked],
      Softmax: [all.scores, all.scaled, all.masked, all.powers, all.weights],
      Sum: [all.weights, all.values, all.products],
    }[name];
  }

  offerParts(width) {
    if (width === this.width) return;
    this.width = width;
    const options = range(Math.ceil(width / AT_ONCE)).map((n) => {
      const [first, last] = [n * AT_ONCE + 1, Math.min(width, (n + 1) * AT_ONCE)];
      return element("option", "", fill(this.texts.part, { first, last, width }));
    });
    this.part.replaceChildren(...options);
  }
}

function withBar(weight) {
  const node = element("span", "", decimal(weight, 3));
  node.style.setProperty("--share", `${100 * (weight || 0)}%`);
  return node;
}
