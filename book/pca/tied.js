// The looped model of tfpaper/pca/learners.py, on points in a plane. A matrix is a list of rows.
const sum = (values) => values.reduce((a, b) => a + b, 0);
const scaled = (M, c) => M.map((r) => r.map((x) => c * x));
const unit = (M) => scaled(M, 1 / Math.sqrt(sum(M.flat().map((x) => x * x)) + 1e-6));
const mix = (weights, Ms) => Ms[0].map((r, i) => r.map((_, j) => sum(Ms.map((M, c) => weights[c] * M[i][j]))));
const transposed = (M) => M[0].map((_, j) => M.map((r) => r[j]));
const times = (A, B) => A.map((r) => B[0].map((_, j) => sum(r.map((x, i) => x * B[i][j]))));

// The answer that the read-out gives at the start, and after each layer.
function answers(X) {
  const found = [];
  const read = (h) => {
    X = mix(data.read_out[0], h);
    const longest = X.reduce((a, b) => (Math.hypot(...b) > Math.hypot(...a) ? b : a));
    return longest.map((x) => x / (Math.hypot(...longest) || 1));
  };
  X = scaled(X, 1 / (Math.max(...X.flat().map(Math.abs)) || 1));
  for (let pass = 0; pass < data.passes; pass++) {
    let h = data.read_in.map((w) => scaled(unit(X), w));
    if (!pass) found.push(read(h));
    data.qkv.forEach((qkv, layer) => {
      const parts = qkv.map((weights) => unit(mix(weights, h))), count = qkv.length / 3;
      const heads = parts.slice(0, count).map((Q, m) => unit(times(Q, times(transposed(parts[count + m]), parts[2 * count + m]))));
      h = h.map((M, c) => mix([1, ...data.out[layer][c]], [M, ...heads]));
      found.push(read(h));
    });
  }
  return found;
}

// The truth, in closed form, for the dashed axes and the error. The model never sees it.
function exact(X) {
  const [[a, b], [, c]] = times(transposed(X), X), angle = Math.atan2(2 * b, a - c) / 2, half = Math.hypot((a - c) / 2, b);
  return { v: [Math.cos(angle), Math.sin(angle)], ratio: Math.max(0, a + c - 2 * half) / (a + c + 2 * half || 1) };
}

const last = data.passes * data.qkv.length, both = row();
const plane = panel(both, 330, "Points to move, with the model's answer"), chart = panel(both, 260, "The error after each layer");
const lines = add(plane, "g"), screen = ([x, y]) => [165 + 150 * x, 165 - 150 * y];
const centred = () => points.map((p) => p.map((x, j) => x - sum(points.map((q) => q[j])) / points.length));
let points, layer;

const dots = data.points.map((_, i) => {
  const dot = add(plane, "circle", {
    r: 8, fill: ORANGE, stroke: "transparent", "stroke-width": 22, tabindex: 0, role: "application",
    "aria-label": `Point ${i + 1}. Move it with the arrow keys.`, style: "cursor: grab; touch-action: none",
  });
  const move = (to) => { points[i] = to.map((x) => Math.max(-1, Math.min(1, x))); draw(); };
  dot.addEventListener("touchstart", (event) => event.preventDefault(), { passive: false });
  dot.addEventListener("pointerdown", (event) => dot.setPointerCapture(event.pointerId));
  dot.addEventListener("pointermove", (event) => {
    const at = new DOMPoint(event.clientX, event.clientY).matrixTransform(plane.getScreenCTM().inverse());
    if (dot.hasPointerCapture(event.pointerId)) move([(at.x - 165) / 150, (165 - at.y) / 150]);
  });
  dot.addEventListener("keydown", (event) => {
    const step = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] }[event.key];
    if (!step) return;
    event.preventDefault();
    event.stopPropagation(); // the site turns the page on an arrow key
    move(points[i].map((x, j) => x + 0.05 * step[j]));
  });
  return dot;
});

const showLayer = slider("Layer", last, 0, (value) => { layer = value; draw(); });
const showRatio = slider("Ratio λ₂/λ₁", 98, 0, (value) => {
  if (objection(centred()) || exact(centred()).ratio < 1e-6) points = data.points.map((p) => [...p]);
  const X = centred(), { v, ratio } = exact(X), turn = [[v[0], -v[1]], [v[1], v[0]]];
  const stretched = times(times(times(X, turn), [[1, 0], [0, Math.sqrt((value + 1) / 100 / ratio)]]), transposed(turn));
  points = scaled(stretched, Math.min(1, 1 / Math.max(...stretched.flat().map(Math.abs))));
  draw();
});
add(root, "button", { type: "button", style: "margin: .3em 0; padding: .3em 1em" }, "Reset").addEventListener("click", reset);
const status = add(root, "output", { style: "display: block" });

function reset() {
  [points, layer] = [data.points.map((p) => [...p]), 2];
  draw();
}

// Why the points have no top eigenvector, if they have none.
function objection(X) {
  if (Math.max(...X.flat().map(Math.abs)) < 1e-9) return "There is no answer: all the points coincide, so they have no direction.";
  if (exact(X).ratio > 1 - 1e-9) return "There is no answer: the two eigenvalues are tied, so every direction is a top eigenvector.";
}

function draw() {
  const X = centred(), found = answers(X), { v, ratio } = exact(X), middle = points[0].map((x, j) => x - X[0][j]);
  const degrees = found.map((u) => (180 / Math.PI) * Math.asin(Math.min(1, Math.abs(u[0] * v[1] - u[1] * v[0]))));
  const through = (u, length, look) => {
    const [[x1, y1], [x2, y2]] = [-length, length].map((c) => screen(middle.map((x, j) => x + c * u[j])));
    add(lines, "line", { x1, y1, x2, y2, stroke: BLUE, ...look });
  };
  lines.replaceChildren();
  add(lines, "rect", { x: 4, y: 4, width: 322, height: 322, fill: "none", stroke: "#ccc" });
  dots.forEach((dot, i) => screen(points[i]).forEach((at, j) => dot.setAttribute(["cx", "cy"][j], at)));
  chart.replaceChildren();
  showLayer(layer, layer);
  root.state = { points, found };
  if ((status.textContent = objection(X) ?? "")) return showRatio(98, "none");

  found.slice(0, layer).forEach((u) => through(u, 0.8, { opacity: 0.25 }));
  through(found[layer], 0.8, { "stroke-width": 4 });
  through([-found[layer][1], found[layer][0]], 0.35, { "stroke-width": 2 });
  for (const u of [v, [-v[1], v[0]]]) through(u, 1.05, { stroke: "#222", "stroke-dasharray": "4 4" });
  const ticks = Array.from({ length: data.passes + 1 }, (_, pass) => pass * data.qkv.length).map((t) => [t, t]);
  const plot = axes(chart, 10, 220, { title: "layer", range: [0, last], ticks },
    { title: "error in degrees", range: [-6.3, 2], ticks: [[2, 100], [0, 1], [-2, 0.01], [-4, "1e-4"], [-6, "≤1e-6"]] });
  const logs = degrees.map((error) => Math.log10(Math.max(error, 1e-6)));
  plot.line(logs.map((error, t) => [t, error]));
  add(chart, "circle", { cx: plot.x(layer), cy: plot.y(logs[layer]), r: 6, fill: BLUE });
  showRatio(Math.round(100 * ratio) - 1, ratio > 0.995 ? ">0.99" : ratio.toFixed(2));
  status.textContent = `After layer ${layer}, the blue line is ${+degrees[layer].toPrecision(2)}° from the dashed top eigenvector.`;
  if (ratio > 0.98) status.textContent += " The two eigenvalues are nearly tied, so the model needs more of its layers.";
  if (degrees[last] > 1) status.textContent += ` All ${last} are too few here: do not trust its answer.`;
}
reset();
