// The sharing network: a ring or disc for each strain, with the mixed samples between the strains that they link.
"use strict";

const MOST_IN_RING = 16;
const MOST_CLICKABLE_EDGES = 2000;
const MOST_NAMED_NODES = 40;
const GOLDEN_ANGLE = Math.PI * (3 - Math.sqrt(5));

/** A layout is {radius, points}, around the origin, with neighbours about one unit apart. */
const polar = (radius, angle) => ({ x: radius * Math.sin(angle), y: radius * Math.cos(angle) });
const moved = (points, by) => points.map((point) => ({ ...point, x: point.x + by.x, y: point.y + by.y }));

function strainLayout(members) {
  const count = members.length;
  if (count > MOST_IN_RING) {
    const points = members.map((member, i) => ({ member, ...polar(0.55 * Math.sqrt(i + 0.5), i * GOLDEN_ANGLE) }));
    return { radius: 0.55 * Math.sqrt(count), points };
  }
  const radius = count > 1 ? 0.5 / Math.sin(Math.PI / count) : 0;
  const points = members.map((member, i) => ({ member, ...polar(radius, (2 * Math.PI * i) / count) }));
  return { radius, points: points.map((point) => ({ ...point, above: point.y > 0 })) };
}

function componentLayout(members) {
  const groups = Map.groupBy(members, (member) => (member.mixed ? null : member.strain));
  const centre = strainLayout(groups.get(null) ?? []);
  groups.delete(null);
  const around = [...groups.values()].map(strainLayout);
  if (around.length + Number(centre.points.length > 0) === 1) return around[0] ?? centre;
  const [widest, girth] = [Math.max(...around.map((one) => one.radius)), sum(around.map((one) => 2 * one.radius + 1))];
  const orbit = Math.max(centre.radius + widest + 1, girth / 5.5);
  let passed = 0;
  const points = around.flatMap((one) => {
    passed += 2 * one.radius + 1;
    return moved(one.points, polar(orbit, (2 * Math.PI * (passed - one.radius - 0.5)) / girth));
  });
  return { radius: orbit + widest, points: [...centre.points, ...points] };
}

/** The linked members, in groups that an edge or a strain holds together. */
function components(members, edges) {
  const parent = members.map((member) => member.index);
  const root = (node) => {
    while (parent[node] !== node) node = parent[node] = parent[parent[node]];
    return node;
  };
  const join = (a, b) => (parent[root(a)] = root(b));
  edges.forEach(({ a, b }) => join(a, b));
  const linked = members.filter((member) => member.partners > 0);
  for (const [strain, held] of Map.groupBy(linked, (member) => (member.mixed ? null : member.strain))) {
    if (strain !== null) held.forEach((member) => join(member.index, held[0].index));
  }
  return [...Map.groupBy(linked, (member) => root(member.index)).values()];
}

/** Side by side in rows, the largest first, to fill a plot of this width over height. */
function shelved(layouts, shape, gap) {
  const side = (layout) => 2 * layout.radius + gap;
  const width = 1.1 * Math.sqrt(shape * sum(layouts.map((layout) => side(layout) ** 2)));
  let [x, y, height] = [0, 0, 0];
  return layouts.sort((a, b) => b.radius - a.radius).flatMap((layout) => {
    if (x && x + side(layout) > width) [x, y, height] = [0, y - height, 0];
    height ||= side(layout);
    x += side(layout);
    return moved(layout.points, { x: x - side(layout) / 2, y: y - height / 2 });
  });
}

function edgeTraces(genome, edges, at) {
  const column = study.column;
  const valueOf = (place) => column?.values[genome.members[place].sample.index] ?? null;
  const crosses = ({ a, b }) => valueOf(a) !== null && valueOf(b) !== null && valueOf(a) !== valueOf(b);
  const paths = (chosen) => chosen.map(({ a, b }) => [at.get(a).x, at.get(a).y, at.get(b).x, at.get(b).y]);
  const [width, crossing] = [edges.length > 300 ? 0.4 : 1.6, edges.filter(crosses)];
  const traces = [lines(paths(edges.filter((edge) => !crosses(edge))), { color: "#9aa5b1", width })];
  if (crossing.length) {
    const key = { name: `across ${plain(column.name)}`, showlegend: true, legendrank: 2000, opacity: edges.length > 300 ? 0.4 : 1 };
    traces.push(lines(paths(crossing), { color: ORANGE, width }, key));
  }
  if (edges.length > MOST_CLICKABLE_EDGES) return traces;
  const ends = ({ pointNumber }) => [genome.members[edges[pointNumber].a], genome.members[edges[pointNumber].b]];
  const middles = {
    type: "scatter",
    mode: "markers",
    x: paths(edges).map(([x0, , x1]) => 0.55 * x0 + 0.45 * x1),
    y: paths(edges).map(([, y0, , y1]) => 0.55 * y0 + 0.45 * y1),
    marker: { size: 6, opacity: 0 },
    describe: (point) => [ends(point).map((member) => member.sample.name).join(" and "), "same strain; click for the evidence"],
    open: (point) => showMembers(genome, ...ends(point)),
  };
  return [...traces, middles];
}

function drawNetwork(plot, genome, height) {
  const edges = rowsOf(genome.edges);
  const groups = components(genome.members, edges);
  const named = sum(groups.map((group) => group.length)) <= MOST_NAMED_NODES;
  const points = shelved(groups.map(componentLayout), (plot.clientWidth - 130) / height, named ? 1.6 : 1.5);
  const members = points.map((point) => point.member);
  const labels = named ? { mode: "markers+text", text: members.map(({ sample }) => plain(sample.name)), textfont: { size: 11 } } : {};
  const ringed = points.filter((point) => point.member.mixed);
  const size = named ? 16 : points.length > 500 ? 5 : 9;
  const rings = legendKey("mixed strains", { symbol: "circle-open", size: size + (named ? 9 : 4), color: INK }, { legendrank: 2001, cliponaxis: false });
  const [x, y] = [points.map((point) => point.x), points.map((point) => point.y)];
  const traces = [
    ...edgeTraces(genome, edges, new Map(points.map((point) => [point.member.index, point]))),
    ...(ringed.length ? [{ ...rings, x: ringed.map((point) => point.x), y: ringed.map((point) => point.y) }] : []),
    samplePoints(members, x, y, memberDetails, { size }, { ...labels, textposition: points.map((point) => (point.above ? "top center" : "bottom center")) }),
    ...colourKeys(members.map((member) => member.sample)),
  ];
  const padded = (values) => [values.reduce((a, b) => Math.min(a, b)) - 0.7, values.reduce((a, b) => Math.max(a, b)) + 0.7];
  const axes = { xaxis: hiddenAxis({ range: padded(x) }), yaxis: hiddenAxis({ range: padded(y), scaleanchor: "x" }) };
  return draw(plot, traces, { height, ...axes, legend: fixedLegend(study.colouring.title) });
}
