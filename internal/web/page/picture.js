// Draws a fabric. All that has one colour is one path, so the page holds few elements however large the fabric is.
import { place, shortName } from "./layout.js";

const states = ["lost", "inactive", "sick", "held"]; // worst first
const heat = d3.scaleSequential([0, 100], d3.interpolateRgbBasis(["#24405f", "#2b7bb9", "#41c0b5", "#f2dc5d", "#ff7a3d"]));

export const colourOf = (state) => `var(--${states.includes(state) ? state : "sound"})`;
export const legend = (mode) => (mode === "load"
  ? [0, 25, 50, 75, 100].map((load) => [heat(load), `${load}%`])
  : ["sound", ...states.toReversed()].map((state) => [colourOf(state), state]));

const loadOf = (links) => 5 * Math.round(d3.mean(links, (link) => link.load ?? 0) / 5 || 0);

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
  return d3.linkVertical()({ source: [a.x, a.y + a.h / 2], target: [b.x, b.y - b.h / 2] });
}

export class Picture {
  // Pick hears of a click on a node, open of one on a group, and hover of what is under the pointer.
  constructor(element, { pick, open, hover }) {
    this.svg = d3.select(element);
    this.world = this.svg.append("g");
    this.layers = Object.fromEntries(["wires", "boxes", "cells", "alarms", "labels"].map((name) => [name, this.world.append("g").attr("class", name)]));
    this.zoom = d3.zoom().scaleExtent([1, 24]).on("zoom", ({ transform }) => this.world.attr("transform", transform));
    this.svg.call(this.zoom).on("dblclick.zoom", null)
      .on("pointermove pointerleave", (event) => hover(event.type === "pointermove" ? this.under(event) : {}, d3.pointer(event)))
      .on("click", (event) => {
        const { box, node } = this.under(event), crowd = box?.hosts ? box.parent : box?.nodes;
        if (crowd?.length > 1 && !this.focus?.includes(crowd[0])) open(crowd);
        else pick(node);
      });
  }

  under(event) {
    const [x, y] = d3.pointer(event, this.world.node());
    const box = this.placed?.boxes.find((box) => Math.abs(x - box.x) <= box.w / 2 && Math.abs(y - box.y) <= box.h / 2);
    return { box, node: box && d3.least(box.nodes, (node) => Math.hypot(x - this.placed.cells.get(node).x, y - this.placed.cells.get(node).y)) };
  }

  resetZoom() {
    this.svg.call(this.zoom.transform, d3.zoomIdentity);
  }

  draw(view, { mode, focus, selected, path }) {
    const { width, height } = this.svg.node().getBoundingClientRect();
    this.zoom.translateExtent([[0, 0], [width, height]]);
    this.focus = focus;
    const { boxes, cells } = (this.placed = place(view, focus, width, height));
    const links = view.links.filter((link) => link.ends.every((node) => cells.has(node)));
    const direct = (ends) => (ends.every((node) => cells.has(node)) ? wire(...ends.map((node) => cells.get(node))) : "");
    const paths = (layer, items, colour, shape) => this.layers[layer].selectAll("path")
      .data(d3.groups(items, colour)).join("path").attr("d", ([, alike]) => alike.map(shape).join(""));

    const bundles = d3.flatGroup(links.filter((link) => link.state !== "lost"), ...[d3.min, d3.max].map((end) => (link) => end(link.ends, (node) => cells.get(node).box.id)))
      .filter(([a, b]) => a !== b).map(([a, b, links]) => ({ ends: [boxes[a], boxes[b]], links }));
    const weight = (bundle) => Math.min(Math.round(Math.log2(bundle.links.length) / 2) + 1, 4);
    paths("wires", d3.sort(bundles, (bundle) => loadOf(bundle.links)), (bundle) => `${weight(bundle)} ${mode === "load" ? heat(loadOf(bundle.links)) : "#5d7ea6"}`, (bundle) => wire(...bundle.ends))
      .style("stroke", ([style]) => style.slice(2)).style("stroke-width", ([, alike]) => (bundles.length > 300 ? 0.5 : 0.8) * weight(alike[0]))
      .style("opacity", (selected || path.length ? 0.5 : 1) * (mode === "load" ? 1.7 : 1) * (bundles.length > 300 ? 0.36 : 0.55));

    this.layers.boxes.selectAll("rect").data(boxes.filter((box) => !box.alone)).join("rect").attr("rx", 3)
      .attr("x", (box) => box.x - box.w / 2).attr("y", (box) => box.y - box.h / 2).attr("width", (box) => box.w).attr("height", (box) => box.h);
    paths("cells", cells.keys(), (node) => (mode === "load" && node.state !== "lost" ? heat(loadOf(node.links)) : colourOf(stateOf(node))), (node) => square(cells.get(node)))
      .style("fill", ([colour]) => colour);

    const accent = "var(--accent)", ringed = [selected, ...path.flat()].filter((node) => cells.has(node));
    const marks = [
      ...(selected?.links ?? []).filter((link) => !link.state).map((link) => ["#6cc5ff88", direct(link.ends)]),
      ...links.filter((link) => link.state && (mode === "health" || link.state === "lost")).map((link) => [colourOf(link.state), direct(link.ends)]),
      ...path.map((hop) => [accent, direct(hop)]),
      ...ringed.map((node) => cells.get(node)).map((cell) => [accent, square({ ...cell, w: cell.w + 5, h: cell.h + 5 })]),
    ];
    paths("alarms", marks, ([colour]) => colour, ([, shape]) => shape).style("stroke", ([colour]) => colour)
      .style("stroke-width", ([colour]) => (colour === accent ? 2.5 : 1.3)).style("stroke-dasharray", ([colour]) => (colour === colourOf("lost") ? "5 4" : null));
    this.label();
  }

  label() {
    const clip = (text, room) => (text.length * 6 > room ? `…${text.slice(1 - Math.max(Math.floor(room / 6), 2))}` : text);
    const labels = this.placed.boxes.map((box) => (box.alone
      ? { x: box.x, y: box.y, turn: box.upright, kind: "inside", text: clip(shortName(box.nodes[0]), (box.upright ? box.h : box.w) - 6) }
      : { x: box.x, y: box.y + box.h / 2 + 9, text: box.slot > 90 ? `${box.nodes.length} ${box.hosts ? "hosts" : "switches"}` : box.slot > 22 ? box.nodes.length : "" }));
    this.layers.labels.selectAll("text").data([...labels, ...this.placed.rows.map((row) => ({ x: 16, y: row.y, turn: true, kind: "tier", text: row.label }))]).join("text")
      .attr("class", (label) => label.kind).attr("transform", (label) => `translate(${label.x},${label.y}) rotate(${label.turn ? -90 : 0})`).text((label) => label.text);
  }
}
