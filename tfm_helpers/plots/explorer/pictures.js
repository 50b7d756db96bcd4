// The heat maps, the lines from a query to its keys, and the table of all heads.

import { ROOMY, decimal, element, fill, fullColour, largest, range, sum, update, visible } from "./parts.js";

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
