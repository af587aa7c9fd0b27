// Keeps the page in step with the manager, or with the moment that is chosen.
import { connect, sortedBy } from "./layout.js";
import { Picture, legend, stateOf } from "./picture.js";
import { $, failure, faint, item, make, nodePanel, show, stamp, styled, swatch, tracePanel } from "./panels.js";

const refreshEvery = 1000; // ms
const mostListed = 30;

// What the user has chosen. Nodes go by GUID, since each view has objects of its own.
const chosen = { mode: "health", at: undefined, focus: undefined, node: undefined, trace: undefined };
let view, traces, incidents = [], incidentsAfter;

async function ask(command, request) {
  const reply = await fetch(new URL(`v1/${command}`, location.origin + location.pathname), { method: "POST", body: JSON.stringify(request) });
  if (!reply.ok) throw new Error(await reply.text());
  return reply.json();
}

const picture = new Picture($("fabric"), {
  pick: (node) => choose({ node: node?.guid }),
  open: (nodes) => choose({ focus: nodes.map((node) => node.guid) }),
});

function choose(change) {
  Object.assign(chosen, change);
  if ("focus" in change) picture.frame();
  if ("mode" in change) draw();
  refresh(true);
}

// reveal selects a node, and drills down to it where it would be one cell among many.
function reveal(guid) {
  const node = view.byGUID.get(guid), home = node?.switch ? node : node?.near[0];
  if (node) choose({ node: guid, focus: picture.placed.cells.get(home)?.box.alone ? chosen.focus : home?.group.map((member) => member.guid) });
}

function draw() {
  if (!view) return;
  const node = (guid) => view.byGUID.get(guid), focus = chosen.focus?.map(node).filter(Boolean);
  const path = (traces?.[0].links ?? []).map((link) => [node(link.a.guid), node(link.b.guid)]);
  picture.draw(view, { mode: chosen.mode, focus: focus?.length ? focus : undefined, selected: node(chosen.node), path });
  $("back").hidden = !focus;
  for (const mode of ["health", "load"]) $(mode).ariaPressed = mode === chosen.mode;
  const key = chosen.mode === "load" && !view.metered ? [] : legend(chosen.mode);
  show("legend", key.map(([colour, text]) => make("span", {}, swatch(colour), text)), "No load is known for this moment");
}

const count = (n, one, many = `${one}s`) => `${n.toLocaleString("en")} ${n === 1 ? one : many}`;

function describe() {
  const { switches, adapters, links, inactive_links: inactive } = view.census, lost = view.links.filter((link) => link.state === "lost").length;
  const ills = [lost && `${count(lost, "link")} lost`, inactive && `${inactive} inactive`, view.notes.length && count(view.notes.length, "problem or hold", "problems and holds")].filter(Boolean);
  Object.assign($("verdict"), { className: ills.length || !links ? "" : "sound", textContent: ills.join(", ") || (links ? "All sound" : "No links yet") });
  $("census").textContent = `${count(switches, "switch", "switches")} · ${count(adapters, "adapter")} · ${count(links, "link")}`;
  const more = view.notes.length > mostListed ? [faint(`and ${view.notes.length - mostListed} more`)] : [];
  show("notes", [...view.notes.slice(0, mostListed).map((note) => item(() => reveal(note.port.guid), note.text)), ...more], "None");
  show("incidents", incidents.slice(-mostListed).reverse().map((incident) =>
    item(() => choose({ at: String(incident.seq) }), make("time", {}, stamp(new Date(incident.began))), incident.text)), "None in the last week");
}

// timeline maps the log's span onto the slider. It stands still while the past is shown, so that the slider does too.
const timeline = {
  from: 0,
  to: 1,
  place(time) { return Math.min(Math.max((time - this.from) / (this.to - this.from) || 0, 0), 1); },
  timeAt(place) { return new Date(this.from + place * (this.to - this.from)); },
};

function showTime() {
  const live = chosen.at === undefined, time = live ? new Date(Math.max(Date.now(), new Date(view.time))) : chosen.at instanceof Date ? chosen.at : new Date(view.time);
  if (live) Object.assign(timeline, { from: +new Date(view.oldest) + 1, to: +time });
  $("live").ariaPressed = live;
  if (!(chosen.at instanceof Date)) $("slider").value = timeline.place(time);
  if (document.activeElement !== $("moment")) $("moment").value = stamp(time);
  show("ticks", incidents.map((incident) => styled(make("i"), { left: `${100 * timeline.place(new Date(incident.began))}%` })));
}

const readCable = (node, port) => ask("cables", `${node.guid}:${port}`)
  .then(([cable]) => `${cable.vendor} ${cable.part}, serial number ${cable.serial}`, (error) => error.message);

async function load(redraw) {
  const { at, trace } = chosen, fresh = await ask("view", { at, unless: view?.version });
  if (fresh) view = connect(fresh);
  if (fresh && at === undefined) {
    const news = await ask("incidents", { since: incidentsAfter ?? "7d ago" });
    incidents = [...incidents, ...news.filter((incident) => incident.seq > (incidents.at(-1)?.seq ?? 0))].slice(-200);
    incidentsAfter = String(view.stored);
  }
  if (fresh || redraw) {
    const node = view.byGUID.get(chosen.node);
    const details = node && node.state !== "lost" ? await ask("node", { at, node: node.guid }).catch(() => undefined) : undefined;
    $("node").hidden = !node;
    show("node", node ? nodePanel(node, details, { close: () => choose({ node: undefined }), cable: (port) => readCable(node, port) }) : []);
    traces = undefined;
    try {
      show("hops", trace ? [...tracePanel((traces = await ask("trace", { at, ...trace }))), item(() => choose({ trace: undefined }), "× Clear")] : []);
    } catch (error) {
      show("hops", [failure(error.message)]);
    }
    draw();
  }
  describe();
  showTime();
}

// refresh has one load under way at a time, so that dragging the slider queues up nothing.
let loading = false, owed = false;
async function refresh(redraw) {
  owed ||= redraw;
  if (loading) return;
  loading = true;
  do {
    [redraw, owed] = [owed, false];
    await load(redraw).catch((error) =>
      Object.assign($("verdict"), { className: "error", textContent: error instanceof TypeError ? "The manager does not answer" : error.message }));
  } while (owed);
  loading = false;
}

function search() {
  const text = $("search").value.trim().toLowerCase();
  const fits = (node) => node.name.toLowerCase().includes(text) || (text.length > 5 && node.guid.includes(text)) || String(node.lid) === text;
  const found = text && view ? sortedBy(view.nodes.filter(fits), (node) => node.name.length).slice(0, 10) : [];
  $("found").replaceChildren(...found.map((node) => item(() => {
    $("search").value = "";
    search();
    reveal(node.guid);
  }, node.name || node.guid)), ...(text && !found.length ? [faint("Nothing is called that")] : []));
}

$("search").oninput = search;
$("search").addEventListener("keydown", (event) => event.key === "Enter" && $("found").querySelector("button")?.click());
$("health").onclick = $("load").onclick = (event) => choose({ mode: event.target.id });
$("back").onclick = () => choose({ focus: undefined });
$("live").onclick = () => choose({ at: undefined });
$("slider").oninput = () => choose({ at: $("slider").value < 1 ? timeline.timeAt($("slider").value) : undefined });
$("moment").onchange = () => {
  choose({ at: inOwnZone($("moment").value.trim()) });
  $("moment").blur();
};
$("trace").onsubmit = (event) => {
  event.preventDefault();
  choose({ trace: { from: $("from").value, to: $("to").value }, focus: undefined });
};

// inOwnZone reads a time as the page shows times, in the browser's zone. The manager reads any other moment.
function inOwnZone(text) {
  const [, day, clock] = text.match(/^(?:(\d{4}-\d\d-\d\d) )?(\d\d?:\d\d(?::\d\d)?)$/) ?? [];
  const time = new Date(`${day ?? stamp(new Date()).slice(0, 10)}T${clock?.replace(/^\d:/, "0$&")}`);
  if (Number.isNaN(+time)) return text || undefined;
  return (!day && time > new Date() ? new Date(time.setDate(time.getDate() - 1)) : time).toISOString();
}

new ResizeObserver(() => {
  picture.frame();
  draw();
}).observe($("fabric"));
setInterval(() => chosen.at === undefined && !document.hidden && refresh(false), refreshEvery);
refresh(true);
