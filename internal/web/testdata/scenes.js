// What a user does on the page, and must then see. Each scene is given the hostile node's name.
const $ = (selector) => document.querySelector(selector);
const labels = () => [...document.querySelectorAll(".label")].map((label) => label.textContent);
const painted = (colour) => [...document.querySelectorAll("path.cell")].some((path) => path.getAttribute("fill").includes(colour));

async function until(check) {
  for (const deadline = Date.now() + 30000; !check(); await new Promise((wake) => setTimeout(wake, 20))) {
    if (Date.now() > deadline) throw new Error(`never so: ${check}; the page says: ${document.body.innerText.slice(0, 900)}`);
  }
}

// where is the middle of a label.
function where(text) {
  const { x, y } = [...document.querySelectorAll(".label")].find((label) => label.textContent === text).getBoundingClientRect();
  return { x: Math.round(x), y: Math.round(y) };
}

const says = (selector, words) => until(() => $(selector)?.textContent.includes(words));

function enter(selector, value, event = "input") {
  $(selector).value = value;
  $(selector).dispatchEvent(new Event(event));
}

const scenes = {
  async start() {
    await says("#verdict", "All sound");
    await until(() => labels().includes("spine3") && labels().includes("leaf7"));
    $("#search").focus();
  },
  async found(hostile) {
    await says("#node h3", hostile);
    await says("#node", "leaf1 : 2");
    await says("#node", "PortXmitData");
    $("#node .item").click();
    await until(() => /serial number|cable/.test($("#node .item").textContent) && !$("#node .item").textContent.includes("label"));
    $("#load").click();
    await until(() => painted("color-mix") && !painted("sound"));
    $("#health").click();
  },
  async trace(hostile) {
    enter("#from", "node00031");
    enter("#to", "nosuch");
    $("#trace button").click();
    await says("#hops", "nothing in the fabric");
    enter("#to", hostile);
    $("#trace button").click();
    await says("#hops", `leaf1 : 2 → ${hostile}`);
  },
  async history(hostile) {
    await says("#verdict", "8 links lost");
    await says("#incidents", hostile);
    await until(() => painted("lost") && labels().includes("leaf1"));
    const tick = parseFloat($("#ticks i").style.left) / 100;
    enter("#slider", 0.9 * tick);
    await says("#verdict", "All sound");
    await says("#census", "12 switches");
    await until(() => !painted("lost"));
    enter("#moment", "2001-02-03 04:05", "change");
    await says("#verdict", "does not reach back");
    $("#live").click();
    await says("#census", "11 switches");
    await until(() => !window.hit && !$("body script, body img"));
  },
  alone: () => says("#verdict", "does not answer"),
  async grouped() {
    await until(() => labels().includes("8 switches") && $("#back").hidden);
    const { x, y } = where("8 switches");
    return { x, y: y - 15 };
  },
  async opened() {
    await until(() => !$("#back").hidden && labels().filter((text) => text === "8 hosts").length === 8);
    const { x, y } = where("8 hosts");
    return { x, y: y - 21 };
  },
  async close() {
    await until(() => labels().includes("node00001") && !$(".leaflet-zoom-anim"));
    window.before = where("node00001");
    await until(() => !window.hit && !$("body script, body img"));
    return before;
  },
  async dragged() {
    await until(() => where("node00001").y < before.y - 20 && $("#node").hidden && !$(".leaflet-pan-anim, .leaflet-dragging"));
    return where("node00001");
  },
  async pointed() {
    await says(".leaflet-tooltip", "node00001");
    return where("node00001");
  },
  async picked() {
    await says("#node h3", "node00001");
    $("#back").click();
  },
};
