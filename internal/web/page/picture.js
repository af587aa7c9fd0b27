// Draws a fabric, on Leaflet. All that has one colour is one layer, so the page holds few elements however large the fabric is.
import { groups, mean, place, shortName, sortedBy } from "./layout.js";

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

// The map's unit is a pixel of the whole picture. Its points are [y, x].
const plane = { ...L.CRS.Simple, transformation: L.transformation(1, 0, 1, 0) };
const square = ({ x, y, w, h }) => [[[y - h / 2, x - w / 2], [y - h / 2, x + w / 2], [y + h / 2, x + w / 2], [y + h / 2, x - w / 2]]];
const steps = Array.from({ length: 25 }, (_, i) => (1 - Math.cos((Math.PI * i) / 24)) / 2);

// wire joins the facing edges of two boxes or cells, or arches over two in one row.
function wire(a, b) {
  if (a.y > b.y) [a, b] = [b, a];
  const level = (a.box ?? a).y === (b.box ?? b).y, top = a.y + (level ? -a.h : a.h) / 2, bottom = b.y - b.h / 2;
  const rise = level ? 40 + Math.abs(a.x - b.x) / 2 : 0;
  return steps.map((t) => [top + (bottom - top) * t * (1.5 - 1.5 * t + t * t) - rise * t * (1 - t), a.x + (b.x - a.x) * t * t * (3 - 2 * t)]);
}

// text is how every name reaches Leaflet, which would take a string for markup.
const text = (textContent) => Object.assign(document.createElement("span"), { textContent });

export class Picture {
  // Pick hears of a click on a node, and open of one on a group.
  constructor(element, { pick, open }) {
    const map = (this.map = L.map(element, {
      crs: plane, center: [0, 0], zoom: 0, maxZoom: 6, zoomSnap: 0.25, wheelPxPerZoomLevel: 160,
      maxBoundsViscosity: 1, doubleClickZoom: false, zoomControl: false, attributionControl: false,
    }));
    map.latLngToLayerPoint = (at) => map.project(at).subtract(map.getPixelOrigin()); // unrounded, since a cell may be a pixel wide
    L.control.zoom({ position: "bottomleft" }).addTo(map);
    [this.shapes, this.labels] = [L.layerGroup().addTo(map), L.layerGroup().addTo(map)];
    const tip = L.tooltip({ offset: [0, -8], direction: "auto", opacity: 1 });
    map.on("moveend", () => this.label());
    map.on("mouseout movestart", () => tip.remove());
    map.on("mousemove", ({ latlng }) => {
      const { node } = this.under(latlng);
      element.style.cursor = node ? "pointer" : "";
      if (node) tip.setLatLng(latlng).setContent(text(`${node.name || node.guid}\n${stateOf(node) ?? "sound"}`)).addTo(map);
      else tip.remove();
    });
    map.on("click", ({ latlng }) => {
      const { box, node } = this.under(latlng), crowd = box?.hosts ? box.parent : box?.nodes;
      if (crowd?.length > 1 && !this.focus?.includes(crowd[0]) && !this.readable(this.placed.cells.get(node))) open(crowd);
      else pick(node);
    });
  }

  under({ lng: x, lat: y }) {
    const box = this.placed?.boxes.find((box) => Math.abs(x - box.x) <= box.w / 2 && Math.abs(y - box.y) <= box.h / 2);
    return { box, node: box && sortedBy(box.nodes, (node) => Math.hypot(x - this.placed.cells.get(node).x, y - this.placed.cells.get(node).y))[0] };
  }

  get scale() {
    return plane.scale(this.map.getZoom());
  }

  // readable says whether a cell has room for its name.
  readable(cell) {
    return cell.box.alone || cell.w * this.scale >= 36;
  }

  // frame shows the whole picture.
  frame() {
    const { x, y } = this.map.invalidateSize({ pan: false }).getSize();
    this.map.setMaxBounds(null).setView([y / 2, x / 2], 0, { reset: true }).setMaxBounds([[0, 0], [y, x]]);
  }

  draw(view, { mode, focus, selected, path }) {
    const { x: width, y: height } = this.map.getSize();
    this.focus = focus;
    const { boxes, cells } = (this.placed = place(view, focus, width, height));
    const shown = (ends) => ends.every((node) => cells.has(node)), links = view.links.filter((link) => shown(link.ends));

    // paint adds a layer for each style that the items have.
    this.shapes.clearLayers();
    const paint = (shape, items, outline, style) => groups(items, (item) => JSON.stringify(style(item))).forEach(([, alike]) =>
      shape(alike.map(outline), { interactive: false, smoothFactor: 0, fillOpacity: 1, ...style(alike[0]) }).addTo(this.shapes));

    const boxesOf = (link) => sortedBy(link.ends.map((node) => cells.get(node).box.id), (id) => id);
    const bundles = groups(links.filter((link) => link.state !== "lost"), (link) => boxesOf(link).join())
      .map(([, links]) => ({ ends: boxesOf(links[0]).map((id) => boxes[id]), links })).filter(({ ends: [a, b] }) => a !== b);
    const dense = bundles.length > 300, opacity = (selected || path.length ? 0.5 : 1) * (mode === "load" ? 1.7 : 1) * (dense ? 0.36 : 0.55);
    paint(L.polyline, sortedBy(bundles, (bundle) => loadOf(bundle.links)), (bundle) => wire(...bundle.ends), ({ links }) => ({
      color: mode === "load" ? heat(loadOf(links)) : "#5d7ea6", opacity, weight: (dense ? 0.5 : 0.8) * Math.min(Math.round(Math.log2(links.length) / 2) + 1, 4),
    }));
    paint(L.polygon, boxes.filter((box) => !box.alone), square, () => ({ color: "var(--edge)", fillColor: "var(--panel)", weight: 1 }));
    paint(L.polygon, [...cells], ([, cell]) => square(cell), ([node, cell]) => ({
      className: "cell", color: mode === "load" && node.state !== "lost" ? heat(loadOf(node.links)) : colourOf(stateOf(node)), stroke: !!cell.box.alone, weight: 2,
    }));

    const direct = ({ ends }) => wire(...ends.map((node) => cells.get(node))), accent = { color: "var(--accent)", weight: 2.5, fill: false };
    paint(L.polyline, links.filter((link) => !link.state && link.ends.includes(selected)), direct, () => ({ ...accent, opacity: 0.55, weight: 1.3 }));
    paint(L.polyline, links.filter((link) => link.state && (mode === "health" || link.state === "lost")), direct,
      ({ state }) => ({ color: colourOf(state), weight: 1.3, dashArray: state === "lost" ? "5 4" : null }));
    paint(L.polyline, path.filter(shown), (ends) => direct({ ends }), () => accent);
    paint(L.polygon, [selected, ...path.flat()].flatMap((node) => cells.get(node) ?? []), (cell) => square({ ...cell, w: cell.w + 3, h: cell.h + 3 }), () => accent);
    this.label();
  }

  // label names what is in sight and large enough, so zooming in brings out more names.
  label() {
    const { boxes = [], cells = [], rows = [] } = this.placed ?? {}, { scale } = this, sight = this.map.getBounds().pad(0.1);
    const put = (x, y, className, words) => sight.contains([y, x]) &&
      L.marker([y, x], { interactive: false, keyboard: false, icon: L.divIcon({ className: `label ${className}`, iconSize: [0, 0], html: text(words) }) }).addTo(this.labels);
    const clip = (name, letters) => (name.length > letters ? `…${name.slice(1 - Math.max(Math.floor(letters), 2))}` : name);
    this.labels.clearLayers();
    for (const [node, cell] of cells) {
      const upright = cell.h > cell.w && cell.w * scale < 90;
      if (this.readable(cell)) put(cell.x, cell.y, upright ? "inside upright" : "inside", clip(shortName(node), ((upright ? cell.h : cell.w) * scale - 4) / 6));
    }
    for (const { alone, x, y, h, slot, nodes, hosts } of boxes) {
      if (!alone && slot * scale > 22) put(x, y + h / 2 + 9 / scale, "count", slot * scale > 90 ? `${nodes.length} ${hosts ? "hosts" : "switches"}` : nodes.length);
    }
    for (const row of rows) put(16, row.y, "tier upright", row.label);
  }
}
