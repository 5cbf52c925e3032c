// The page of one genome.
"use strict";

function genomeHeading(genome) {
  const options = study.compared.map((each) => el("option", { value: each.index }, genomeTitle(each)));
  const picker = el(
    "select",
    { "aria-label": "Genome", onchange: () => (location.hash = `genome/${picker.value}`) },
    options,
  );
  picker.value = genome.index;
  const strains = genome.strains ? `${counted(genome.strains, "strain")} in ` : "";
  const mixed = genome.mixed ? ` (${whole(genome.mixed)} mixed)` : "";
  const pairs = `Same strain in ${counted(genome.same, "pair")}, different in ${whole(genome.different)}, too little data in ${whole(genome.insufficient)}.`;
  return heading(
    genomeTitle(genome),
    `${genome.name ? `${genome.id}. ` : ""}${strains}${counted(genome.size, "sample")}${mixed}. ${pairs}`,
    picker,
  );
}

function networkCaption({ edges, same }) {
  if (!same) return "No two samples share a strain of this genome.";
  const some =
    edges.a.length < same ? ` Each sample's closest links are drawn: ${whole(edges.a.length)} of ${whole(same)}.` : "";
  const click =
    edges.a.length <= MOST_CLICKABLE_EDGES
      ? " Click the middle of a line for its evidence."
      : " Drag to zoom; double-click to go back.";
  return `A line joins two samples with the same strain; samples with no link are left out.${some}${click}`;
}

function memberTable(genome) {
  const clusters = study.levels.map((level, i) => numberColumn(`Cluster at ${level}%`, `cluster_${i}`));
  const columns = [
    sampleColumn("Sample", (member) => member.sample),
    ...colourColumn((member) => member.sample),
    { title: "Mixed", value: (member) => (member.mixed ? "mixed" : "") },
    numberColumn("Strain", "strain"),
    ...clusters,
    numberColumn("Shares with", "partners"),
    numberColumn("Depth", "depth", depth),
    numberColumn("Breadth", "breadth", percent),
  ];
  return card("Samples", "In the order of the dendrogram.", table(columns, genome.members));
}

function drawCoverage(plot, { members }) {
  const points = samplePoints(
    members,
    members.map((member) => member.depth),
    members.map((member) => member.breadth),
    memberDetails,
  );
  const xaxis = axis("Mean depth", { type: "log", minorloglabels: "complete" });
  const yaxis = axis("Genome covered", { tickformat: ".0%", range: [0, 1.04] });
  const keys = colourKeys(members.map((member) => member.sample));
  return draw(plot, [points, ...keys], { height: 340, xaxis, yaxis, legend: fixedLegend(study.colouring.title) });
}

/** With a `place`, the heatmap starts at that sample. */
async function genomePage(index = study.compared[0]?.index, place) {
  if (!study.genomes[index]?.size)
    return { parts: [heading("Genomes", "There is no such comparison in this report.")] };
  const genome = await loadGenome(index);
  const note = el("span");
  const hint = ["Click a cell for its evidence. Drag to zoom.", note];
  const cells = figureCard(
    "heatmap",
    "Heatmap of every pair",
    hint,
    action("Show all", () => heatmap.showAll()),
  );
  const heatmap = new Heatmap(cells.plot, note, genome);
  const network = figureCard("network", "Sharing network", networkCaption(genome));
  const tree = figureCard(
    "dendrogram",
    "Dendrogram",
    "Dashed lines mark the thresholds of strains and of wider clusters. A sample with too little data has no branch. Drag to zoom; double-click to go back.",
  );
  const spread = figureCard("distribution", "ANI distribution", "Pairs that cover enough of the genome for a verdict.");
  const coverage =
    genome.members.some((member) => member.depth) &&
    figureCard("coverage", "Coverage", "Low depth and breadth leave pairs without a verdict.");
  const row = (...figures) =>
    el(
      "div.columns",
      figures.map((figure) => figure && figure.card),
    );
  return {
    parts: [
      genomeHeading(genome),
      ...(isSmall(genome) ? [row(cells, network)] : [cells.card, network.card]),
      tree.card,
      row(spread, coverage),
      memberTable(genome),
    ],
    drawings: [
      () => (genome.members[place] ? heatmap.showAround(place) : heatmap.showAll()),
      () => genome.same && drawNetwork(network.plot, genome),
      () => drawTree(tree.plot, genome),
      () => drawGenomeDistribution(spread.plot, genome),
      () => coverage && drawCoverage(coverage.plot, genome),
    ],
  };
}
