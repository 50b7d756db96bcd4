// The part of deck.py that runs in the page.

window.deck = (() => {
  const panel = () => window.jupyterapp.shell.currentWidget;
  const all = (node, selector) => [...node.querySelectorAll(selector)];
  const frame = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  const folds = (node) => all(node, "details");
  const onScreen = (cell) => cell.hasClass("jp-deck-mod-onscreen");
  const skipped = (cell) => cell.model.getMetadata("slideshow")?.slide_type === "skip";
  const BOXES = "div:not(.cm-line, .cm-announced), pre, table, mjx-container[display]";

  // Is part of the cell cut off, behind a scrollbar, or beyond its right edge?
  function spills(node) {
    return [node, ...all(node, BOXES)].some((box) => {
      if (box.clientWidth < 2) return false;
      if (box.scrollWidth > box.clientWidth + 2) return true;
      const taller = box.scrollHeight > box.clientHeight + 4;
      return taller && getComputedStyle(box).overflowY !== "visible";
    });
  }

  // Opens each folded answer in turn, as a teacher would, and calls `look` every time.
  function unfold(nodes, look) {
    look(nodes);
    for (let k = 0; (nodes = nodes.filter((node) => folds(node)[k])).length; k++) {
      for (const node of nodes) folds(node)[k].open = true;
      look(nodes);
    }
  }

  function fold(nodes) {
    for (const details of nodes.flatMap(folds)) details.open = false;
  }

  function isDrawn(cell) {
    if (cell.isPlaceholder()) return false;
    if (cell.model.type === "markdown") return !!cell.node.querySelector(".jp-RenderedMarkdown > *");
    const images = all(cell.node, "img");
    const outputs = all(cell.node, ".jp-OutputArea-output").filter((node) => node.firstChild);
    return images.every((image) => image.complete) && outputs.length === cell.model.outputs.length;
  }

  function rawFormulas(node) {
    const copy = node.cloneNode(true);
    for (const other of all(copy, "code, pre, mjx-container")) other.remove();
    return copy.textContent.match(/\$[^$]+\$/g) ?? [];
  }

  return {
    isOpen(path) {
      return panel()?.context?.path === path && panel().context.isReady && panel().isRevealed;
    },

    async start() {
      // At each step JupyterLab resets the cursor of every cell. That moves nothing, and is slow.
      panel().content._trimSelections = () => {};
      await frame(); // JupyterLab throws if the deck starts in the frame that added the cells.
      window.jupyterapp.shell.activateById(panel().id);
      await frame();
      await window.jupyterapp.commands.execute("deck:start");
    },

    isReady() {
      const styled = getComputedStyle(panel().node).getPropertyValue("--slide-style");
      const barsAreShut = panel().node.clientWidth > 0.85 * innerWidth;
      const cells = panel().content.widgets;
      return styled && barsAreShut && cells.some(onScreen) && cells.every(isDrawn);
    },

    // MathJax works after the text is drawn. A formula that it never sets is reported later.
    async settle() {
      const raw = () => all(panel().node, ".jp-RenderedMarkdown").flatMap(rawFormulas).length;
      for (let tries = 0; tries < 100 && raw(); tries++) {
        await new Promise((done) => setTimeout(done, 100));
      }
      await frame();
      await document.fonts.ready;
    },

    // For each style, every cell's greatest height, or Infinity if it is too wide.
    async measure(styles) {
      const nodes = panel().content.widgets.map((cell) => cell.node);
      // In a heap, because an editor lays out its text only while it is in the window.
      const heap = { position: "absolute", top: 0, left: 0, right: 0, opacity: 0 };
      for (const node of nodes) Object.assign(node.style, heap);
      await frame();
      await frame();
      await document.fonts.ready;
      const sheet = document.body.appendChild(document.createElement("style"));
      const results = styles.map((style) => {
        sheet.textContent = `.jp-Deck .jp-Cell { ${style} }`;
        const heights = new Map(nodes.map((node) => [node, 0]));
        unfold(nodes, (changed) => {
          for (const node of changed) {
            const height = spills(node) ? Infinity : node.getBoundingClientRect().height;
            heights.set(node, Math.max(heights.get(node), height));
          }
        });
        fold(nodes);
        return [...heights.values()];
      });
      sheet.remove();
      return results;
    },

    // Reveals the rest of the slide, and describes it.
    async inspect() {
      const notebook = panel().content;
      const cells = notebook.widgets.filter(onScreen);
      for (let rest = cells.length - 1; rest > 0; rest--) {
        await window.jupyterapp.commands.execute("deck:forward");
      }
      await frame();
      await document.fonts.ready;
      const nodes = cells.map((cell) => cell.node);
      const prose = nodes.flatMap((node) => all(node, ".jp-RenderedMarkdown"));
      const slide = { cells: cells.map((cell) => cell.model.id), bottom: 0, spills: false };
      unfold(nodes, () => {
        const scrolled = notebook.outerNode.scrollTop;
        const bottom = nodes.at(-1).getBoundingClientRect().bottom + scrolled;
        slide.bottom = Math.max(slide.bottom, bottom);
        slide.spills ||= nodes.some(spills);
      });
      fold(nodes);
      const broken = "mjx-merror, mjx-mtext[style*='red']"; // An unknown command is set in red.
      const unloaded = [...document.fonts].filter((font) => font.status === "error");
      return {
        ...slide,
        revealed: cells.every((cell) => cell.hasClass("jp-deck-mod-visible")),
        scale: Math.min(...nodes.map((node) => node.currentCSSZoom)),
        formulas: prose.flatMap((node) => all(node, "mjx-container")).length,
        bad_formulas: [
          ...prose.flatMap(rawFormulas),
          ...prose.flatMap((node) => all(node, broken)).map((node) => node.outerHTML.slice(0, 200)),
          ...unloaded.map((font) => `the font ${font.family} did not load`),
        ],
        is_last: cells.at(-1) === notebook.widgets.findLast((cell) => !skipped(cell)),
      };
    },
  };
})();
