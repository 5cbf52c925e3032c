// The page of sample quality.
"use strict";

/** The metadata column that colours the plots, as a column of a table, if one is chosen. */
const colourColumn = (sampleOf) =>
  study.column ? [{ title: study.column.name, value: (row) => study.column.values[sampleOf(row).index] }] : [];

function drawQuality(plot, [x, xaxis], [y, yaxis]) {
  const samples = study.samples.filter((sample) => sample[x] !== null && sample[y] !== null);
  const details = ({ sample }) => [
    `${whole(sample.reads)} reads, ${percent(sample.mapped)} mapped`,
    `${counted(sample.found, "genome")}, median depth ${depth(sample.depth)}`,
  ];
  const points = samplePoints(
    samples.map((sample) => ({ sample })),
    samples.map((sample) => sample[x]),
    samples.map((sample) => sample[y]),
    details,
  );
  return draw(plot, [points, ...colourKeys(samples)], {
    height: 340,
    xaxis,
    yaxis,
    legend: fixedLegend(study.colouring.title),
  });
}

function samplesPage() {
  const reads =
    study.samples.some((sample) => sample.mapped !== null) &&
    figureCard("reads", "Reads", "Few reads, or few that map, leave little to compare.");
  const found = figureCard("found", "Genomes found", "The depth is the median over a sample's genomes.");
  const fromZero = (title, more) => axis(title, { rangemode: "tozero", ...more });
  const columns = [
    sampleColumn("Sample", (sample) => sample),
    ...colourColumn((sample) => sample),
    textColumn("State", "status"),
    ...(study.samples.some((sample) => sample.flags) ? [textColumn("Flags", "flags")] : []),
    ...(reads ? [numberColumn("Reads", "reads"), numberColumn("Mapped", "mapped", percent)] : []),
    numberColumn("Median depth", "depth", depth),
    numberColumn("Genomes found", "found"),
    numberColumn("Compared", "compared"),
    numberColumn("Mixed", "mixed"),
    numberColumn("With a shared strain", "shared"),
  ];
  const wholeTicks = study.samples.every((sample) => sample.found < 8) ? { dtick: 1 } : {};
  return {
    parts: [
      heading("Sample quality", "Click a sample for its metadata and genomes, or to compare it with another."),
      el("div.columns", reads && reads.card, found.card),
      card("Samples", "The last four columns count genomes.", table(columns, study.samples, 25)),
    ],
    drawings: [
      () =>
        reads &&
        drawQuality(
          reads.plot,
          ["reads", fromZero("Reads")],
          ["mapped", axis("Mapped", { tickformat: ".0%", range: [0, 1.04] })],
        ),
      () =>
        drawQuality(
          found.plot,
          ["depth", fromZero("Median depth", { ticksuffix: "×" })],
          ["found", fromZero("Genomes", wholeTicks)],
        ),
    ],
  };
}
