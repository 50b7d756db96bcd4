// The explorer's half in the browser. Only a new sentence, layer or kind needs the kernel.

import { Choice, ROOMY, Tensor, decimal, element, fill, largest, range, update, visible } from "./parts.js";
import { drawLines, fullColour, headsTable, heatMap, shade } from "./parts.js";
import { Steps } from "./steps.js";

class Explorer {
  constructor(model) {
    const { texts, language, sentences, words, head, query } = model.get("_setup");
    // `head` is null for all heads. `pointed` stands in for `query` while the mouse is on it.
    Object.assign(this, { model, texts, sentences, words, head, query, pointed: null });
    this.node = element("div", "tfm-explorer", ...this.sentenceBar(), this.choices(), this.stage());
    this.node.append(this.details());
    this.node.lang = language;
    this.node.setAttribute("role", "group");
    this.node.setAttribute("aria-label", texts.title);
    shareKeys(this.node);
  }

  // The parts, from top to bottom.

  sentenceBar() {
    const { texts, sentences } = this;
    this.input = Object.assign(element("input"), { type: "text", spellcheck: false });
    const form = element("form", "ax-bar", element("label", "", element("span", "ax-label", texts.sentence), this.input));
    form.append(element("button", "ax-show", texts.show));
    const submit = (event) => {
      event.preventDefault();
      this.ask({ text: this.input.value });
    };
    form.addEventListener("submit", submit);
    this.input.addEventListener("keydown", (event) => {
      // With a Chinese input method, Enter may only be choosing characters. Safari says so with 229.
      if (event.key === "Enter" && !runsTheCell(event) && !event.isComposing && event.keyCode !== 229) submit(event);
    });
    this.examples = new Choice("ax-examples", texts.examples, (i) => {
      this.input.value = sentences[i];
      this.ask({ text: sentences[i] });
    });
    this.examples.offer(sentences.map((sentence) => [sentence]));
    form.hidden = !sentences.length;
    this.message = element("p", "ax-message");
    this.message.setAttribute("role", "alert");
    const examples = labelled(texts.examples, this.examples.node);
    examples.hidden = sentences.length < 2;
    return [form, examples, this.wordBar(), this.message, element("p", "ax-waiting", texts.waiting)];
  }

  /** Buttons that write at the end of the text box, or in place of a sentence that is already shown. */
  wordBar() {
    const { texts, words, input } = this;
    const write = (word) => {
      const before = this.building || input.value !== this.scene.text ? input.value : "";
      const gap = /[a-z]$/i.test(before) && /^[a-z]./i.test(word) ? " " : "";
      [input.value, this.building] = [before + gap + word, true];
    };
    const buttons = words.map(([word, gloss]) =>
      Object.assign(element("button", "", visible(word), ...glossed(gloss)), { onclick: () => write(word) }));
    const clear = Object.assign(element("button", "ax-clear", texts.clear), { onclick: () => (input.value = "") });
    const bar = element("div", "ax-bar ax-words", element("span", "ax-label", texts.words), ...buttons, clear);
    bar.addEventListener("click", ({ target }) => target.closest("button")?.focus({ preventScroll: true }));
    bar.hidden = !words.length;
    return bar;
  }

  choices() {
    const { texts } = this;
    const asking = (name) => {
      const choice = new Choice(`ax-tabs ax-${name}`, texts[`${name}s`], (i) => {
        choice.mark(i);
        this.ask({ [name]: i });
      });
      return choice;
    };
    [this.views, this.layers] = [asking("view"), asking("layer")];
    this.heads = new Choice("ax-heads", texts.heads, (i) => {
      this.head = i ? i - 1 : null;
      this.drawHead();
    });
    this.note = element("span", "ax-note");
    const groups = [labelled(texts.views, this.views.node), labelled(texts.layers, this.layers.node)];
    return element("div", "", element("div", "ax-bar ax-options", ...groups, this.note), this.heads.node);
  }

  stage() {
    const { texts } = this;
    const keep = (query) => {
      [this.query, this.pointed] = [query, null];
      this.queries.mark(query);
      this.drawSoon();
    };
    const point = (query) => {
      if (query === this.pointed) return;
      this.pointed = query;
      this.drawSoon();
    };
    this.queries = new Choice("ax-tokens ax-queries", texts.queries, keep);
    this.queries.node.addEventListener("pointermove", (event) => {
      const query = this.queries.indexAt(event);
      if (query >= 0) point(query);
    });
    this.lines = document.createElementNS("http://www.w3.org/2000/svg", "svg");
    this.keys = element("div", "ax-tokens ax-keys");
    this.keysLabel = element("p", "ax-label");
    this.summary = element("p", "ax-summary");
    this.summary.setAttribute("role", "status");

    this.marker = element("div", "ax-marker");
    this.matrix = element("div", "ax-matrix", element("canvas"), this.marker);
    const rowAt = ({ clientY }) => {
      const [{ top, height }, rows] = [this.matrix.getBoundingClientRect(), this.scene.tokens.length];
      return Math.max(0, Math.min(rows - 1, Math.floor(((clientY - top) / height) * rows)));
    };
    this.matrix.addEventListener("pointermove", (event) => point(rowAt(event)));
    this.matrix.addEventListener("click", (event) => keep(rowAt(event)));
    for (const node of [this.queries.node, this.matrix]) node.addEventListener("pointerleave", () => point(null));

    this.flow = element("div", "ax-flow", element("p", "ax-label", texts.queries), this.queries.node);
    this.flow.append(this.lines, this.keys, this.keysLabel, this.summary);
    const figure = element("div", "ax-figure", this.matrix, element("p", "ax-label", texts.matrix));
    return element("div", "ax-stage", this.flow, figure);
  }

  details() {
    this.heading = element("p", "ax-heading");
    this.byHead = element("div", "ax-sheet");
    this.steps = new Steps(this.texts, () => this.drawQuery());
    return element("div", "ax-details", this.heading, this.byHead, this.steps.node);
  }

  // Talking to the kernel. One request at a time, so that a held arrow key builds up no queue.

  ask(request) {
    if (this.node.ariaBusy === "true") {
      this.queued = { ...this.queued, ...request };
    } else {
      this.node.ariaBusy = "true";
      this.model.send(request);
    }
  }

  answered() {
    const request = this.queued;
    [this.node.ariaBusy, this.queued] = ["false", null];
    if (request) this.ask(request);
    else this.drawScene(this.model.get("_reply").error);
  }

  // Drawing: a new scene redraws the head, and a new head redraws the query.

  drawScene(error = "") {
    const [scene, before] = [this.model.get("_scene"), this.scene];
    this.scene = scene;
    this.message.textContent = error || scene.warning;
    this.message.classList.toggle("ax-error", Boolean(error));
    if (scene.text !== before?.text) this.input.value = scene.text;
    this.building = false;
    this.examples.mark(this.sentences.indexOf(scene.text));
    this.note.textContent = scene.note;
    for (const [choice, names, chosen] of [
      [this.views, scene.views, scene.view],
      [this.layers, range(scene.layers), scene.layer],
    ]) {
      choice.offer(names.map((name) => [name]));
      choice.mark(chosen);
      choice.node.parentNode.hidden = names.length < 2;
    }
    this.unpack(scene.tensors);
    this.drawTokens();
    this.heads.offer([null, ...range(this.tensors.weights.heads)].map((head) => [
      this.picture(head),
      head === null ? this.texts.allHeads : fill(this.texts.head, { head }),
    ]));
    this.drawHead();
  }

  unpack(packed) {
    this.tensors = {};
    for (const [name, tensor] of Object.entries(packed)) {
      this.tensors[name] = new Tensor(tensor, name === "mask" ? Uint8Array : Float32Array);
    }
    const { weights, mask } = this.tensors;
    const size = weights.rows * weights.columns;
    const [mean, anyHead] = [new Float32Array(size), mask && new Uint8Array(size)];
    for (let i = 0; i < weights.numbers.length; i++) {
      mean[i % size] += weights.numbers[i] / weights.heads;
      if (mask) anyHead[i % size] |= mask.numbers[i];
    }
    this.allHeads = [mean, anyHead];
    this.heads.node.hidden = weights.heads === 1;
    if (weights.heads === 1) this.head = 0;
    else if (this.head >= weights.heads) this.head = null;
  }

  /** The weights and the mask of one head, or of all heads together. */
  matrices(head) {
    const { weights, mask } = this.tensors;
    return head === null ? this.allHeads : [weights.matrix(head), mask?.matrix(head)];
  }

  picture(head) {
    return heatMap(...this.matrices(head), this.scene.tokens.length, this.scene.keyTokens.length);
  }

  drawTokens() {
    const { tokens, keyTokens, glosses, keyGlosses, writes, unknown } = this.scene;
    const word = (token) => element("span", unknown.includes(token) ? "ax-unknown" : "", visible(token));
    const written = (i) => (writes.length ? [element("small", "", `→${visible(writes[i])}`)] : []);
    this.node.classList.toggle("ax-packed", Math.max(tokens.length, keyTokens.length) > ROOMY);
    [this.query, this.pointed] = [Math.min(this.query, tokens.length - 1), null];
    this.queries.offer(tokens.map((token, i) => [word(token), ...glossed(glosses[i]), ...written(i)]));
    this.queries.mark(this.query);
    const key = (token, j) => element("div", "", word(token), ...glossed(keyGlosses[j]), element("small", "", ""));
    update(this.keys, keyTokens.map(key));
    this.measure();
  }

  /** Lines make sense only while the queries and the keys each fit on one line of the page. */
  measure() {
    const rows = [this.queries.buttons, [...this.keys.children]];
    const fit = rows.every((row) => row[0].offsetTop === row.at(-1).offsetTop);
    this.centres = fit && rows.map((row) => row.map((node) => node.offsetLeft + node.offsetWidth / 2));
    this.flow.classList.toggle("ax-wrapped", !fit);
  }

  drawHead() {
    this.heads.mark(this.head === null ? 0 : this.head + 1);
    this.matrix.firstChild.replaceWith(this.picture(this.head));
    this.keysLabel.textContent = this.head === null ? this.texts.keysMean : this.texts.keys;
    this.drawQuery();
  }

  drawSoon() {
    cancelAnimationFrame(this.frame);
    this.frame = requestAnimationFrame(() => this.drawQuery());
  }

  drawQuery() {
    const { texts, scene: { tokens, keyTokens } } = this;
    const [place, count] = [this.pointed ?? this.query, keyTokens.length];
    const [weights, allowed] = this.matrices(this.head).map((x) => x?.subarray(place * count, (place + 1) * count));
    if (this.centres) drawLines(this.lines, this.centres[0][place], this.centres[1], weights);
    this.queries.buttons.forEach((button, i) => button.classList.toggle("ax-current", i === place));
    const top = fullColour(weights, count);
    [...this.keys.children].forEach((key, j) => {
      const open = !allowed || allowed[j];
      shade(key, weights[j], top, open);
      update(key.lastChild, [open ? decimal(weights[j]) : "–"]);
      key.title = open ? decimal(weights[j], 4) : texts.masked;
    });
    Object.assign(this.marker.style, { top: `${(100 * place) / tokens.length}%`, height: `${100 / tokens.length}%` });

    const query = visible(tokens[place]);
    const best = largest(weights, 3).filter((j) => weights[j] > 0);
    const named = (j) => fill(texts.lookedAt, { key: visible(keyTokens[j]), weight: decimal(weights[j]) });
    const keys = best.map(named).join(texts.comma);
    update(this.summary, [fill(best.length ? texts.looks : texts.looksNowhere, { query, keys })]);
    this.drawDetails(place, query);
  }

  drawDetails(place, query) {
    const { texts, tensors, head, scene: { keyTokens } } = this;
    const heading = !tensors.query ? texts.onlyWeights : head === null ? texts.eachHead : texts.steps;
    update(this.heading, [fill(heading, { query })]);
    this.heading.classList.toggle("ax-label", !tensors.query);
    this.byHead.hidden = head !== null;
    this.steps.node.hidden = head === null || !tensors.query;
    if (head === null) update(this.byHead, [headsTable(tensors, place, keyTokens, texts)]);
    else if (tensors.query) this.steps.draw(tensors, head, place, keyTokens);
  }
}

const glossed = (gloss) => (gloss ? [element("span", "ax-gloss", gloss)] : []);

function labelled(label, node) {
  return element("div", "ax-bar", element("span", "ax-label", label), node);
}

const EDITING = /^([ayz]|Backspace|Delete|Home|End|Arrow\w+)$/i; // with Ctrl, these belong to a text box
const runsTheCell = (event) => event.key === "Enter" && (event.shiftKey || event.ctrlKey || event.metaKey || event.altKey);

/** JupyterLab acts on every key that bubbles out. Ctrl+S should, but "d, d" would delete the cell. */
function shareKeys(node) {
  const onSlide = () => node.closest(".jp-Deck");
  const leave = () => node.closest(".jp-Cell")?.focus({ preventScroll: true });
  node.addEventListener("keydown", (event) => {
    const { key, target } = event;
    const typing = target.matches("input");
    const shortcut = (event.ctrlKey || event.metaKey) && !event.altKey && !(typing && EDITING.test(key));
    const turnsTheSlide = onSlide() && !typing && [" ", "ArrowLeft", "ArrowRight", "Escape"].includes(key);
    if (shortcut || turnsTheSlide || runsTheCell(event)) return;
    event.stopPropagation();
    if (key === "Escape" && !event.isComposing) leave();
  });
  // Whoever points with the mouse on a slide wants the arrows for the slides. `detail` counts clicks.
  node.addEventListener("click", ({ target, detail }) => {
    if (detail && onSlide() && !target.closest("input, select")) leave();
  });
}

export default {
  render({ model, el }) {
    const explorer = new Explorer(model);
    el.append(explorer.node);
    explorer.drawScene();
    const answered = () => explorer.answered();
    model.on("change:_reply", answered);
    const resizing = new ResizeObserver(() => {
      explorer.measure();
      explorer.drawSoon();
    });
    resizing.observe(explorer.keys);
    return () => {
      model.off("change:_reply", answered);
      resizing.disconnect();
    };
  },
};
