// Draws a fabric. All that has one colour is one path, so the page holds few elements however large the fabric is.
import { Lens, groups, mean, pointIn, shape, sortedBy } from "./drawing.js";
import { place, shortName } from "./layout.js";

const states = ["lost", "inactive", "sick", "held"]; // worst first
const ramp = ["#24405f", "#2b7bb9", "#41c0b5", "#f2dc5d", "#ff7a3d"]; // from idle to full

function heat(load) {
  const step = 100 / (ramp.length - 1), at = Math.min(Math.max(load, 0), 100) / step, below = Math.min(Math.floor(at), ramp.length - 2);
  return `color-mix(in oklab, ${ramp[below]}, ${ramp[below + 1]} ${Math.round(100 * (at - below))}%)`;
}

export const colourOf = (state) => `var(--${states.includes(state) ? state : "sound"})`;
export const legend = (mode) => (mode === "load"
  ? [0, 25, 50, 75, 100].map((load) => [heat(load), `${load}%`])
  : ["sound", ...states.toReversed()].map((state) => [colourOf(state), state]));

const loadOf = (links) => 5 * Math.round(mean(links, (link) => link.load ?? 0) / 5 || 0);

// stateOf is a host's worst link's. A switch that works is at worst sick.
export function stateOf(node) {
  const worst = states.find((state) => node.links.some((link) => link.state === state));
  return node.state ?? (!node.switch ? worst : node.links.some((link) => link.state === "sick" || link.state === "inactive") ? "sick" : undefined);
}

const square = ({ x, y, w, h }) => {
  const r = Math.min(w, h) < 6 ? 0 : Math.min(w, h) / 5, a = w - 2 * r, b = h - 2 * r;
  return r ? `M${x - a / 2},${y - h / 2}h${a}q${r},0 ${r},${r}v${b}q0,${r} ${-r},${r}h${-a}q${-r},0 ${-r},${-r}v${-b}q0,${-r} ${r},${-r}z`
    : `M${x - w / 2},${y - h / 2}h${w}v${h}h${-w}z`;
};

// wire joins the facing edges of two boxes or cells, or arches over two in one row.
function wire(a, b) {
  if (a.y > b.y) [a, b] = [b, a];
  if ((a.box ?? a).y === (b.box ?? b).y) {
    return `M${a.x},${a.y - a.h / 2}Q${(a.x + b.x) / 2},${a.y - a.h / 2 - 20 - Math.abs(a.x - b.x) / 3} ${b.x},${b.y - b.h / 2}`;
  }
  const top = a.y + a.h / 2, bottom = b.y - b.h / 2, middle = (top + bottom) / 2;
  return `M${a.x},${top}C${a.x},${middle} ${b.x},${middle} ${b.x},${bottom}`;
}

export class Picture {
  // Pick hears of a click on a node, open of one on a group, and hover of what is under the pointer.
  constructor(element, { pick, open, hover }) {
    this.svg = element;
    this.world = element.appendChild(shape("g"));
    this.layers = Object.fromEntries(["wires", "boxes", "cells", "alarms", "labels"].map((name) => [name, this.world.appendChild(shape("g", { class: name }))]));
    this.lens = new Lens(element, this.world);
    element.addEventListener("pointermove", (event) => hover(this.under(event), pointIn(element, event)));
    element.addEventListener("pointerleave", (event) => hover({}, pointIn(element, event)));
    element.addEventListener("click", (event) => {
      if (this.lens.dragged) return;
      const { box, node } = this.under(event), crowd = box?.hosts ? box.parent : box?.nodes;
      if (crowd?.length > 1 && !this.focus?.includes(crowd[0])) open(crowd);
      else pick(node);
    });
  }

  under(event) {
    const [x, y] = pointIn(this.world, event);
    const box = this.placed?.boxes.find((box) => Math.abs(x - box.x) <= box.w / 2 && Math.abs(y - box.y) <= box.h / 2);
    return { box, node: box && sortedBy(box.nodes, (node) => Math.hypot(x - this.placed.cells.get(node).x, y - this.placed.cells.get(node).y))[0] };
  }

  resetZoom() {
    this.lens.set(0, 0, 1);
  }

  draw(view, { mode, focus, selected, path }) {
    const { width, height } = this.svg.getBoundingClientRect();
    this.focus = focus;
    const { boxes, cells } = (this.placed = place(view, focus, width, height));
    const links = view.links.filter((link) => link.ends.every((node) => cells.has(node)));
    const direct = (ends) => (ends.every((node) => cells.has(node)) ? wire(...ends.map((node) => cells.get(node))) : "");
    const paths = (layer, items, kind, outline, style) => this.layers[layer].replaceChildren(...groups([...items], kind)
      .map(([key, alike]) => shape("path", { d: alike.map(outline).join("") }, style(key, alike[0]))));

    const boxesOf = (link) => sortedBy(link.ends.map((node) => cells.get(node).box.id), (id) => id);
    const bundles = groups(links.filter((link) => link.state !== "lost"), (link) => boxesOf(link).join())
      .map(([, links]) => ({ ends: boxesOf(links[0]).map((id) => boxes[id]), links })).filter(({ ends: [a, b] }) => a !== b);
    const weight = (bundle) => Math.min(Math.round(Math.log2(bundle.links.length) / 2) + 1, 4), dense = bundles.length > 300;
    const stroke = (bundle) => (mode === "load" ? heat(loadOf(bundle.links)) : "#5d7ea6");
    const opacity = (selected || path.length ? 0.5 : 1) * (mode === "load" ? 1.7 : 1) * (dense ? 0.36 : 0.55);
    paths("wires", sortedBy(bundles, (bundle) => loadOf(bundle.links)), (bundle) => `${weight(bundle)} ${stroke(bundle)}`, (bundle) => wire(...bundle.ends),
      (_, bundle) => ({ stroke: stroke(bundle), strokeWidth: (dense ? 0.5 : 0.8) * weight(bundle), opacity }));

    this.layers.boxes.replaceChildren(...boxes.filter((box) => !box.alone)
      .map(({ x, y, w, h }) => shape("rect", { x: x - w / 2, y: y - h / 2, width: w, height: h, rx: 3 })));
    paths("cells", cells.keys(), (node) => (mode === "load" && node.state !== "lost" ? heat(loadOf(node.links)) : colourOf(stateOf(node))),
      (node) => square(cells.get(node)), (fill) => ({ fill }));

    const accent = "var(--accent)", ringed = [selected, ...path.flat()].filter((node) => cells.has(node));
    const marks = [
      ...(selected?.links ?? []).filter((link) => !link.state).map((link) => ["#6cc5ff88", direct(link.ends)]),
      ...links.filter((link) => link.state && (mode === "health" || link.state === "lost")).map((link) => [colourOf(link.state), direct(link.ends)]),
      ...path.map((hop) => [accent, direct(hop)]),
      ...ringed.map((node) => cells.get(node)).map((cell) => [accent, square({ ...cell, w: cell.w + 5, h: cell.h + 5 })]),
    ];
    paths("alarms", marks, ([colour]) => colour, ([, outline]) => outline,
      (colour) => ({ stroke: colour, strokeWidth: colour === accent ? 2.5 : 1.3, strokeDasharray: colour === colourOf("lost") ? "5 4" : "" }));
    this.label();
  }

  label() {
    const clip = (text, room) => (text.length * 6 > room ? `…${text.slice(1 - Math.max(Math.floor(room / 6), 2))}` : text);
    const labels = this.placed.boxes.map((box) => (box.alone
      ? { x: box.x, y: box.y, turn: box.upright, kind: "inside", text: clip(shortName(box.nodes[0]), (box.upright ? box.h : box.w) - 6) }
      : { x: box.x, y: box.y + box.h / 2 + 9, text: box.slot > 90 ? `${box.nodes.length} ${box.hosts ? "hosts" : "switches"}` : box.slot > 22 ? box.nodes.length : "" }));
    const tiers = this.placed.rows.map((row) => ({ x: 16, y: row.y, turn: true, kind: "tier", text: row.label }));
    this.layers.labels.replaceChildren(...[...labels, ...tiers].map(({ x, y, turn, kind = "", text }) =>
      shape("text", { class: kind, transform: `translate(${x},${y}) rotate(${turn ? -90 : 0})` }, {}, text)));
  }
}
