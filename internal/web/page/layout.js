// Places a fabric's nodes in rows of boxes. A box holds one switch, a group of them, or the hosts beneath either.

const mostInRow = 48; // a tier with more switches is drawn in groups
const mostInGroup = 64;
const margin = { left: 36, right: 16, top: 52, bottom: 34 };

export const groups = (items, key) => [...Map.groupBy(items, key)];
export const sortedBy = (items, key) => items.toSorted((a, b) => key(a) - key(b) || 0);

// mean passes over what is unknown.
export function mean(items, value) {
  const known = items.map(value).filter(Number.isFinite);
  return known.reduce((sum, v) => sum + v, 0) / known.length;
}

const collator = new Intl.Collator("en", { numeric: true });
const byName = (a, b) => collator.compare(a.name, b.name) || collator.compare(a.guid, b.guid);

// shortName is the host name within a node description.
export const shortName = (node) => node.name.match(/MF0;([^:]+)/)?.[1] ?? (node.name.trim().split(" ")[0] || node.guid);

// connect gives each node of a view its links, its neighbouring switches, and its group.
export function connect(view) {
  for (const node of view.nodes) Object.assign(node, { links: [], near: [] });
  for (const link of view.links) {
    link.ends = link.nodes.map((i) => view.nodes[i]);
    link.ends.forEach((node, side) => {
      node.links.push(link);
      if (link.ends[1 - side].switch) node.near.push(link.ends[1 - side]);
    });
  }
  view.byGUID = new Map(view.nodes.map((node) => [node.guid, node]));
  view.switches = view.nodes.filter((node) => node.switch).sort(byName);
  view.hosts = view.nodes.filter((node) => node.host).sort(byName);
  group(view.switches);
  return view;
}

// group joins leaves that share a switch above them, and other switches that share one below: the pods and planes of a tree.
function group(switches) {
  const leader = new Map();
  const find = (node) => {
    while (leader.has(node)) node = leader.get(node);
    return node;
  };
  for (const shared of switches) {
    for (const tier of shared.tier === 2 ? [1, 3] : [shared.tier + 1]) {
      const [first, ...others] = new Set(shared.near.filter((node) => node.tier === tier).map(find));
      for (const other of others) leader.set(other, first);
    }
  }
  const families = groups(switches, find).map(([, members]) => members);
  const loners = groups(families.filter((family) => family.length === 1).flat(), (node) => node.tier).map(([, members]) => members);
  for (const family of [...families.filter((family) => family.length > 1), ...loners]) {
    const size = Math.ceil(family.length / Math.ceil(family.length / mostInGroup));
    for (let i = 0; i < family.length; i += size) {
      const members = family.slice(i, i + size);
      for (const node of members) node.group = members;
    }
  }
}

// place lays out the whole fabric, or the focus with the switches next to it. It returns the boxes, and each node's cell.
export function place(view, focus, width, height) {
  const wanted = focus && new Set([...focus, ...focus.flatMap((node) => node.near)]);
  const shown = view.switches.filter((node) => !wanted || wanted.has(node));
  const tiers = sortedBy(groups(shown, (node) => node.tier), ([tier]) => tier);
  const cells = new Map(), boxes = [], rows = [];
  const span = width - margin.left - margin.right, depth = height - margin.top - margin.bottom;
  // A few stray switches above the top of a tree take little height.
  let climbed = 0;
  const heights = tiers.map(([, switches], row) => (climbed += row === 0 ? 0 : row > 1 && switches.length <= 4 ? 0.55 : row > 1 ? 1.4 : 1));
  const hostsTop = margin.top + 0.8 * depth, pitch = (0.66 * depth) / Math.max(heights.at(-1) ?? 0, 1);

  const lowest = tiers[0]?.[0];
  const hosts = view.hosts.filter((host) => !wanted || host.near.some((node) => wanted.has(node)));
  const homes = Map.groupBy(hosts, (host) => host.near.find((node) => node.tier === lowest && (!wanted || wanted.has(node))));
  const strays = homes.get(undefined); // on spines, or on no switch

  const add = (box, top) => {
    fill(box, top, cells);
    box.id = boxes.push(box) - 1;
  };
  tiers.forEach(([tier, switches], row) => {
    const alone = switches.length <= mostInRow || switches.every((node) => focus?.includes(node));
    let units = alone ? switches.map((node) => [node]) : groups(switches, (node) => node.group).map(([, members]) => members);
    if (row > 0) units = sortedBy(units, (unit) => Math.round(mean(unit.flatMap((node) => node.near), (node) => cells.get(node)?.box.x) / 20));
    const slot = span / (units.length + (row === 0 && strays ? 1 : 0)), y = margin.top + 0.7 * depth - heights[row] * pitch;
    rows.push({ y, label: tier === 1 ? "LEAVES" : `TIER ${tier}` });
    units.forEach((nodes, i) => {
      const x = margin.left + (i + 0.5) * slot, below = row === 0 ? nodes.flatMap((node) => homes.get(node) ?? []) : [];
      add({ nodes, x, y, slot, room: Math.min(0.45 * pitch, 0.13 * depth), alone });
      if (below.length) add({ nodes: below, x, slot, room: 0.17 * depth, hosts: true, parent: nodes }, hostsTop);
    });
    if (row === 0 && strays) add({ nodes: strays, x: margin.left + span - slot / 2, slot, room: 0.17 * depth, hosts: true }, hostsTop);
  });
  if (!tiers.length && strays) add({ nodes: strays, x: width / 2, slot: span, room: 0.17 * depth, hosts: true }, hostsTop);
  rows.push({ y: hostsTop + 0.06 * depth, label: "HOSTS" });
  return { boxes, cells, rows };
}

// fill sizes a box, and gives each of its nodes the largest cell that fits.
function fill(box, top, cells) {
  const count = box.nodes.length, most = Math.max(box.slot - Math.min(10, box.slot / 6), 1);
  if (box.alone) {
    box.upright = most < 62;
    Object.assign(box, box.upright ? { w: Math.min(most, 22), h: Math.min(box.room, 72) } : { w: Math.min(most, 110), h: 26 });
    cells.set(box.nodes[0], { box, x: box.x, y: box.y, w: box.w, h: box.h });
    return;
  }
  const pad = Math.min(4, most / 12), inner = Math.min(most - 2 * pad, 320);
  let columns = Math.max(Math.min(Math.floor(inner / 16), count), 1), size;
  while (Math.ceil(count / columns) * (size = Math.min(inner / columns, 16)) > box.room && columns < count) columns++;
  Object.assign(box, { w: columns * size + 2 * pad, h: Math.ceil(count / columns) * size + 2 * pad });
  box.y ??= top + box.h / 2;
  box.nodes.forEach((node, i) => cells.set(node, {
    box, w: 0.8 * size, h: 0.8 * size,
    x: box.x - box.w / 2 + pad + ((i % columns) + 0.5) * size,
    y: box.y - box.h / 2 + pad + (Math.floor(i / columns) + 0.5) * size,
  }));
}
