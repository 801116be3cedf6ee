// What the live figures share. Each runs in a function of `root`, its element, and `data`.
const BLUE = "#0173b2", ORANGE = "#c77700", GREY = "#666";

function add(parent, tag, attributes = {}, text = "") {
  const drawn = tag === "svg" || parent instanceof SVGElement;
  const space = drawn ? "http://www.w3.org/2000/svg" : "http://www.w3.org/1999/xhtml";
  const element = parent.appendChild(document.createElementNS(space, tag));
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return element;
}

function panel(parent, height, label) {
  const style = "flex: 1 1 290px; max-width: 100%; font: 12.5px sans-serif; fill: #222";
  return add(parent, "svg", { viewBox: `0 0 330 ${height}`, style, role: "group", "aria-label": label });
}

function row() {
  return add(root, "div", { style: "display: flex; flex-wrap: wrap; gap: .4em; align-items: center" });
}

function slider(name, max, value, change) {
  const label = add(root, "label", { style: "display: flex; gap: .6em; align-items: center; margin: .3em 0" });
  add(label, "span", { style: "flex: 0 0 5.5em" }, name);
  // After Back, a browser would restore the slider's position, and not the figure that goes with it.
  const input = add(label, "input", { type: "range", min: 0, max, value, autocomplete: "off", style: "flex: 1; min-width: 0; height: 2em" });
  const output = add(label, "span", { style: "flex: 0 0 3em" });
  input.addEventListener("input", () => change(+input.value));
  return (position, text) => {
    input.value = position;
    input.setAttribute("aria-valuetext", (output.textContent = text));
  };
}

// Axes in a box of a panel. An axis has a title, a `range`, and ticks as [position, label].
function axes(svg, top, bottom, across, up) {
  const linear = ([low, high], from, to) => (value) => from + ((value - low) / (high - low)) * (to - from);
  const x = linear(across.range, 58, 316), y = linear(up.range, bottom, top);
  add(svg, "path", { d: `M58 ${top}V${bottom}H316`, fill: "none", stroke: "#222" });
  for (const [at, label] of across.ticks) add(svg, "text", { x: x(at), y: bottom + 15, "text-anchor": "middle" }, label);
  for (const [at, label] of up.ticks) add(svg, "text", { x: 54, y: y(at) + 4, "text-anchor": "end" }, label);
  add(svg, "text", { x: 187, y: bottom + 31, "text-anchor": "middle" }, across.title);
  add(svg, "text", { transform: `translate(12 ${(top + bottom) / 2}) rotate(-90)`, "text-anchor": "middle" }, up.title);
  const line = (points, look = {}) => add(svg, "polyline", {
    points: points.map(([a, b]) => `${x(a)},${y(b)}`).join(" "), fill: "none", stroke: BLUE, "stroke-width": 2, ...look,
  });
  return { x, y, line };
}
