// The clustered heatmap. It holds no more cells than it has pixels: a large genome starts with every n-th sample.
"use strict";

/** The colour scale runs from the most distant pairs to the threshold, with a band on each side for the other verdicts. */
const [FARTHEST, BAND] = [-0.5, 0.6];
const BLUES = ["#f7fbff", "#c6dbef", "#6baed6", "#2171b5", "#08306b"];
const nearest = (genome) => Math.max(FARTHEST + 1, closeness(genome.threshold));

const isSmall = (genome) => genome.size <= 16;
const heatmapHeight = (genome) => (isSmall(genome) ? 520 : 860);

function heatScale(top) {
  const [zmin, zmax] = [FARTHEST - BAND, top + BAND];
  const at = (z) => (z - zmin) / (zmax - zmin);
  const blues = BLUES.map((colour, i) => [at(FARTHEST + ((top - FARTHEST) * i) / (BLUES.length - 1)), colour]);
  const colorscale = [[0, GREY], [blues[0][0], GREY], ...blues, [blues.at(-1)[0], ORANGE], [1, ORANGE]];
  const { tickvals, ticktext } = aniTicks();
  const inside = (_, i) => tickvals[i] > FARTHEST && tickvals[i] < top - 0.3;
  const ticks = {
    tickvals: [FARTHEST - BAND / 2, ...tickvals.filter(inside), top + BAND / 2],
    ticktext: ["too little data", ...ticktext.filter(inside), "same strain"],
  };
  const colorbar = {
    title: { text: "popANI (%)", font: { size: 13, weight: 600 } },
    thickness: 14,
    outlinewidth: 0,
    len: 170,
    lenmode: "pixels",
    y: 0,
    yanchor: "bottom",
    x: 1.02,
    ...ticks,
  };
  return { zmin, zmax, colorscale, colorbar };
}

function shade(tile, cell, top) {
  if (tile.verdict[cell] === SAME) return top + BAND / 2;
  if (tile.verdict[cell] === INSUFFICIENT) return FARTHEST - BAND / 2;
  const z = -Math.log10((100 * tile.differences[cell]) / tile.positions[cell]);
  return Math.min(top - 0.05, Math.max(FARTHEST + 0.05, z));
}

/** The places to draw, and `find(row, column)`, which gives [tile, cell] for two of them with row <= column. */
async function cellsOf(genome, rows, columns) {
  const { step, overview } = genome;
  if (step === 1 || [rows, columns].some(({ first, end }) => end - first > study.overview_side)) {
    const places = range(0, overview.width).map((i) => i * step);
    return {
      step,
      rows: places,
      columns: places,
      find: (row, column) => [overview, (row / step) * overview.width + column / step],
    };
  }
  const [side, tiles] = [study.tile_side, []];
  const spanned = ({ first, end }) => range(Math.floor(first / side), Math.ceil(end / side));
  const wanted = spanned(rows).flatMap((i) => spanned(columns).map((j) => [Math.min(i, j), Math.max(i, j)]));
  await Promise.all(wanted.map(async ([i, j]) => ((tiles[i] ??= [])[j] = await loadTile(genome, i, j))));
  const find = (row, column) => {
    const tile = tiles[Math.floor(row / side)][Math.floor(column / side)];
    return [tile, (row % side) * tile.width + (column % side)];
  };
  return { step: 1, rows: range(rows.first, rows.end), columns: range(columns.first, columns.end), find };
}

function pairCells(genome, { step, rows, columns, find }) {
  const locate = (a, b) => (a < b ? find(a, b) : find(b, a));
  const top = nearest(genome);
  const z = rows.map((row) => columns.map((column) => (row === column ? null : shade(...locate(row, column), top))));
  const membersAt = ({ x, y }) => [genome.members[y], genome.members[x]];
  const describe = (point) => {
    const [a, b] = membersAt(point);
    return a === b
      ? describeSample(a.sample, ...memberDetails(a))
      : describePair(a, b, pairIn(...locate(a.index, b.index)));
  };
  const gap = Math.max(rows.length, columns.length) <= MOST_LABELS ? 1 : 0;
  const grid = { x0: columns[0], dx: step, y0: rows[0], dy: step, xgap: gap, ygap: gap };
  return {
    type: "heatmap",
    z,
    ...grid,
    ...heatScale(top),
    describe,
    open: (point) => showMembers(genome, ...membersAt(point)),
  };
}

/** A row of the samples' colours, between the tree and the cells. */
function colourStrip(genome, { step, columns }) {
  const { classes, classOf } = study.colouring;
  const colorscale = classes.flatMap(({ colour }, i) => [
    [i / classes.length, colour],
    [(i + 1) / classes.length, colour],
  ]);
  return {
    type: "heatmap",
    yaxis: "y2",
    z: [columns.map((place) => classOf(genome.members[place].sample) + 0.5)],
    x0: columns[0],
    dx: step,
    xgap: columns.length <= MOST_LABELS ? 1 : 0,
    zmin: 0,
    zmax: classes.length,
    colorscale,
    showscale: false,
    describe: ({ x }) => describeSample(genome.members[x].sample, ...memberDetails(genome.members[x])),
    open: ({ x }) => showSample(genome.members[x].sample),
  };
}

class Heatmap {
  constructor(plot, note, genome) {
    Object.assign(this, { plot, note, genome, turn: 0 });
    this.tree = branchLines(genome, { yaxis: "y3" });
    this.keys = colourKeys(
      genome.members.map((member) => member.sample),
      "square",
    );
  }

  showAll() {
    return this.show([-0.5, this.genome.size - 0.5], [this.genome.size - 0.5, -0.5]);
  }

  /** Zoom to a member's neighbours, and frame its row. */
  showAround(place) {
    const first = Math.max(0, Math.min(place - 20, this.genome.size - 41));
    const end = Math.min(this.genome.size, first + 41);
    this.framed = place;
    return this.show([first - 0.5, end - 0.5], [end - 0.5, first - 0.5]);
  }

  async show(across, down) {
    const { genome, plot } = this;
    const [turn, columns, rows] = [++this.turn, placesIn(across, genome.size), placesIn(down, genome.size)];
    const cells = await cellsOf(genome, rows, columns);
    if (turn !== this.turn) return;
    this.note.textContent =
      cells.step > 1 ? ` One sample in ${cells.step} is drawn until you zoom to ${study.overview_side} or fewer.` : "";
    // Quick clicks on two cells must not count as the double click that undoes a zoom.
    const strip = study.column ? [colourStrip(genome, cells)] : [];
    await draw(
      plot,
      [pairCells(genome, cells), this.tree, ...strip, ...this.keys],
      this.layout(across, down, rows, columns),
      { doubleClick: false },
    );
    plot.dataset.step = cells.step;
    if (this.listening || !plot.on) return;
    this.listening = true;
    plot.on("plotly_relayout", (changed) => {
      if (Object.keys(changed).some((key) => key.includes("range[")))
        this.show(plot.layout.xaxis.range, plot.layout.yaxis.range);
    });
  }

  layout(across, down, rows, columns) {
    const { genome, framed } = this;
    const frame = {
      type: "rect",
      xref: "paper",
      x0: 0,
      x1: 1,
      y0: framed - 0.5,
      y1: framed + 0.5,
      line: { color: INK, width: 1.5 },
    };
    const title = { tickvals: [0], ticktext: [plain(study.colouring.title)], showgrid: false };
    return {
      height: heatmapHeight(genome),
      xaxis: axis("", { range: across, tickangle: -90, ...nameTicks(genome, columns) }),
      yaxis: axis("", { range: down, domain: [0, 0.84], ...nameTicks(genome, rows) }),
      yaxis2: axis("", {
        range: [-0.5, 0.5],
        domain: [0.848, 0.878],
        fixedrange: true,
        visible: Boolean(study.column),
        ...title,
      }),
      yaxis3: hiddenAxis({ range: treeRange(genome), domain: [0.882, 1], fixedrange: true }),
      shapes: framed === undefined ? [] : [frame],
      legend: fixedLegend(study.colouring.title, { x: 1.02, y: 1, maxheight: 0.55 }),
    };
  }
}
