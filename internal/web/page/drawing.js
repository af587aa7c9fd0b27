// The little that the page needs beyond the browser's own SVG.

export const groups = (items, key) => [...Map.groupBy(items, key)];
export const sortedBy = (items, key) => items.toSorted((a, b) => key(a) - key(b) || 0);

// mean passes over what is unknown.
export function mean(items, value) {
  const known = items.map(value).filter(Number.isFinite);
  return known.reduce((sum, v) => sum + v, 0) / known.length;
}

export function shape(tag, attributes = {}, style = {}, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  Object.assign(element.style, style);
  element.textContent = text;
  return element;
}

// pointIn is where a pointer event lies in an element's own coordinates.
export function pointIn(element, event) {
  const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(element.getScreenCTM().inverse());
  return [x, y];
}

const closest = 24;

// Lens zooms a group by the wheel and moves it by dragging, never past its edges.
export class Lens {
  constructor(svg, world) {
    Object.assign(this, { svg, world });
    this.set(0, 0, 1);
    svg.addEventListener("wheel", (event) => {
      event.preventDefault();
      const [x, y] = pointIn(svg, event), scale = Math.min(Math.max(this.scale * 2 ** (-event.deltaY / 400), 1), closest);
      this.set(x - ((x - this.x) * scale) / this.scale, y - ((y - this.y) * scale) / this.scale, scale);
    }, { passive: false });
    svg.addEventListener("pointerdown", () => (this.moved = 0));
    svg.addEventListener("pointermove", ({ buttons, movementX, movementY }) => {
      if (!buttons) return;
      this.moved += Math.hypot(movementX, movementY);
      this.set(this.x + movementX, this.y + movementY, this.scale);
    });
  }

  // dragged tells the click that ends a drag from a real one.
  get dragged() {
    return this.moved > 4;
  }

  set(x, y, scale) {
    const { width, height } = this.svg.getBoundingClientRect(), within = (v, size) => Math.min(Math.max(v, size * (1 - scale)), 0);
    Object.assign(this, { x: within(x, width), y: within(y, height), scale });
    this.world.setAttribute("transform", `translate(${this.x},${this.y}) scale(${scale})`);
  }
}
