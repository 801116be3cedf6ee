// The map of regimes. data.cells[row][column] has a class, the final attention, and each seed's alpha and lead.
const both = row(), map = panel(both, 350, "The map of regimes"), chart = panel(both, 350, "The chosen trajectory");
const logs = (values) => values.map(Math.log10), [xs, ys] = [logs(data.D), logs(data.eta)];
const edges = (at) => at.length < 2 ? [at[0] - 0.5, at[0] + 0.5]
  : [1.5 * at[0] - at[1] / 2, ...at.slice(1).map((x, i) => (x + at[i]) / 2), 1.5 * at.at(-1) - at.at(-2) / 2];
const [across, up] = [edges(xs), edges(ys)], ends = (values) => [values[0], values.at(-1)];
const plot = axes(map, 6, 240,
  { title: "groups D", range: ends(across), ticks: xs.map((x, i) => [x, data.D[i]]).filter((_, i) => i % 2 === 0) },
  { title: "step size η", range: ends(up), ticks: ys.map((y, i) => [y, data.eta[i]]) });
const place = (i, j) => ({
  x: plot.x(across[j]), y: plot.y(up[i + 1]), width: plot.x(across[j + 1]) - plot.x(across[j]), height: plot.y(up[i]) - plot.y(up[i + 1]),
});
let chosen = [Math.max(0, ys.length - 2), Math.max(0, xs.length - 2)];
const choose = (...cell) => { chosen = cell; draw(); };

data.cells.forEach((cells, i) => cells.forEach((cell, j) => {
  const look = { fill: data.colours[cell.regime], stroke: "white", class: "cell", style: "cursor: pointer" };
  add(map, "rect", { ...place(i, j), ...look }).addEventListener("click", () => choose(i, j));
  if (cell.disputed) add(map, "circle", { cx: plot.x(xs[j]), cy: plot.y(ys[i]), r: 3, fill: "white", stroke: "#222", "pointer-events": "none" });
}));
const inside = ([x, y]) => x >= across[0] && x <= across.at(-1) && y >= up[0] && y <= up.at(-1);
data.edges.forEach((edge, i) => plot.line(edge.map(logs).filter(inside),
  { stroke: "#222", "stroke-width": 1.2, "stroke-dasharray": i ? "5 3" : "", "pointer-events": "none" }));
for (const [x, y] of data.stars.map(logs).filter(inside))
  add(map, "text", { x: plot.x(x), y: plot.y(y) + 6, "text-anchor": "middle", "font-size": 18, "pointer-events": "none" }, "★");
Object.entries(data.colours).forEach(([name, fill], i) => {
  const x = 40 + 135 * (i % 2), y = 284 + 21 * (i >> 1);
  add(map, "rect", { x, y, width: 14, height: 14, fill });
  add(map, "text", { x: x + 19, y: y + 12 }, name);
});
add(map, "text", { x: 40, y: 339 }, "★ the paper's experiments");
const frame = add(map, "rect", { fill: "none", stroke: "#000", "stroke-width": 3 });
const showD = slider("Groups D", xs.length - 1, 0, (j) => choose(chosen[0], j));
const showEta = slider("Step size η", ys.length - 1, 0, (i) => choose(i, chosen[1]));
const status = add(root, "output", { style: "display: block" });

// An axis for `values`, with round ticks. Beyond 10 it is logarithmic, so that a small dip below 0 shows beside a large leap.
function scale(values) {
  const low = Math.min(0, ...values), high = Math.max(0, ...values);
  const label = (v) => (v < 0 ? "−" : "") + (Math.abs(v) < 1e4 ? +Math.abs(v).toPrecision(2) : `1e${Math.round(Math.log10(Math.abs(v)))}`);
  if (Math.max(high, -low) <= 10) {
    const rough = (high - low || 1) / 4, unit = 10 ** Math.floor(Math.log10(rough));
    const gap = unit * [1, 2, 5, 10].find((m) => m * unit >= rough), first = Math.floor(low / gap), count = Math.max(1, Math.ceil(high / gap) - first);
    const ticks = Array.from({ length: count + 1 }, (_, k) => [(first + k) * gap, label((first + k) * gap)]);
    return { name: "linear scale", at: (v) => v, range: [ticks[0][0], ticks.at(-1)[0]], ticks };
  }
  const tens = (end) => end > 0 ? Array.from({ length: Math.max(1, Math.ceil(Math.log10(end)) + 1) }, (_, k) => 10 ** k) : [];
  const marks = [...tens(-low).reverse().map((v) => -v), 0, ...tens(high)], range = ends(marks).map(Math.asinh);
  const crowded = range[1] - range[0] > 8;  // then ±1 would print over 0
  const ticks = marks.filter((v) => !crowded || Math.abs(v) !== 1).map((v) => [Math.asinh(v), label(v)]);
  return { name: "log scale, linear near 0", at: Math.asinh, range, ticks };
}

function draw() {
  const [i, j] = chosen, cell = data.cells[i][j], last = cell.alpha[0].length - 1;
  for (const [name, value] of Object.entries(place(i, j))) frame.setAttribute(name, value);
  chart.replaceChildren();
  const steps = { title: "step", range: [0, last], ticks: [0, 2, last >> 1, last].map((t) => [t, t]) };
  for (const [paths, top, title] of [[cell.alpha, 26, "α"], [cell.lead, 201, "Lead of j*"]]) {
    const { name, at, range, ticks } = scale(paths.flat()), where = axes(chart, top, top + 112, steps, { title: "", range, ticks });
    add(chart, "text", { x: 187, y: top - 12, "text-anchor": "middle" }, `${title} (${name})`);
    for (const [level] of ticks) where.line([[0, level], [last, level]], { stroke: level ? "#ddd" : GREY, "stroke-width": 1 });
    for (const path of paths) where.line(path.map((value, t) => [t, at(value)]), { opacity: 0.7 });
  }
  showD(j, data.D[j]);
  showEta(i, data.eta[i]);
  const mean = (paths) => +(paths.reduce((total, path) => total + path[last], 0) / paths.length).toPrecision(3);
  status.textContent = `D = ${data.D[j]}, η = ${data.eta[i]}: ${cell.regime}. After ${last} steps, α is ${mean(cell.alpha)} and the lead is ${mean(cell.lead)}. The attention on j* is ${+cell.attention.toPrecision(3)}, where uniform attention would give ${+(1 / data.D[j]).toPrecision(3)}.`;
}
draw();
