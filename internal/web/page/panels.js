// The page's text. Names come from untrusted hosts, so all of it is made of text nodes, and never of markup.
import { colourOf } from "./picture.js";

export const $ = (id) => document.getElementById(id);
export const stamp = (time) => new Date(time).toLocaleString("sv"); // a locale that writes 2030-01-31 23:59:59

export function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export const faint = (text) => make("p", { className: "faint" }, text);
export const failure = (text) => make("p", { className: "error" }, text);
export const item = (onclick, ...children) => make("button", { className: "item", onclick }, ...children);
export const styled = (element, style) => (Object.assign(element.style, style), element);
export const swatch = (background) => styled(make("i", { className: "dot" }), { background });

// show fills an element, unless it reads the same already, which keeps the focus and the selection where they are.
export function show(id, children, otherwise) {
  const all = children.length || !otherwise ? children : [faint(otherwise)];
  if (make("div", {}, ...all).innerHTML !== $(id).innerHTML) $(id).replaceChildren(...all);
}

const number = (n) => n.toLocaleString("en");

function rate(bytes) {
  const thousands = Math.min(Math.max(Math.floor(Math.log10(8 * bytes) / 3), 0), 4);
  return `${+((8 * bytes) / 1000 ** thousands).toPrecision(3)}${["", "k", "M", "G", "T"][thousands]}b/s`;
}
const portName = (port) => `${port.name || port.guid} : ${port.port}`;

function portFacts(port) {
  const { peer, signal, rates } = port;
  return [
    ["State", port.state], ["Cable to", peer && portName(peer)], ["Link", signal && `${signal.width} ${signal.speed}, MTU ${signal.mtu}, ${signal.vls}`],
    ["Port GUID", port.guid], ["LID", port.lid], ["P_Keys", port.pkeys?.map((key) => `0x${key.toString(16).padStart(4, "0")}`).join(" ")],
    ["Sends", rates && rate(rates.sent_bytes_per_second)], ["Receives", rates && rate(rates.received_bytes_per_second)],
    ["Errors a minute", rates?.errors_per_minute.toFixed(1)],
    ...Object.entries(port.counters ?? {}).map(([name, total]) => [name, number(total) + (port.stuck?.includes(name) ? " (stuck)" : "")]),
  ].filter(([, value]) => value);
}

const plugs = {}; // what was read of cables, by port

// nodePanel lists a node's ports. Those that were open stay so.
export function nodePanel(node, details, { close, cable }) {
  const opened = new Set([...$("node").querySelectorAll("details[open]")].map((port) => port.id));
  const rows = (details?.ports ?? []).map((port) => {
    const id = `port-${node.guid}-${port.port}`;
    const link = node.links.find((link) => link.ends.some((end, side) => end === node && link.ports[side] === port.port));
    const summary = make("summary", {},
      make("span", {}, swatch(link ? colourOf(link.state) : "var(--edge)"), port.port),
      make("span", {}, port.peer ? portName(port.peer) : link?.state ?? port.state),
      make("span", { className: "faint" }, port.rates ? `${Math.round(100 * (port.load ?? 0))}%` : ""));
    const facts = portFacts(port).map(([name, value]) => make("div", {}, make("dt", {}, name), make("dd", {}, value)));
    const read = async ({ target }) => (target.textContent = plugs[id] = await cable(port.port));
    return make("details", { id, open: opened.has(id) || details.ports.length === 1 },
      summary, make("dl", {}, ...facts), port.peer ? item(read, plugs[id] ?? "Read the cable’s label") : "");
  });
  return [
    make("h3", {}, node.name || node.guid, make("button", { onclick: close, ariaLabel: "Close" }, "×")),
    faint([node.switch ? "switch" : "adapter", node.guid, node.lid && `LID ${node.lid}`, node.state].filter(Boolean).join(" · ")),
    ...rows,
  ];
}

export const tracePanel = (traces) => [
  ...traces[0].links.map((link) => make("div", {}, `${portName(link.a)} → ${portName(link.b)}`)),
  ...(traces[0].broken ? [failure(traces[0].broken)] : []),
  ...(traces.length > 1 ? [faint(`The first of ${traces.length} paths. Give full names or GUIDs for another.`)] : []),
];
