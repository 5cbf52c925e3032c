// The side panel for a pair: the verdict, what it rests on, and the same two samples in other genomes.
"use strict";

const GENOMES_AT_ONCE = 8;
const VERDICT_WORDS = { same: "same strain", different: "different strains", insufficient: "too little data" };

const verdictBadge = (verdict) => badge(verdict, VERDICT_WORDS[verdict]);

function describePair(a, b, pair) {
  const numbers =
    pair.positions &&
    `popANI ${ani(pair.popani)}: ${counted(pair.differences, "difference")} in ${counted(pair.positions, "position")}`;
  return [`${a.sample.name} and ${b.sample.name}`, VERDICT_WORDS[pair.verdict], numbers];
}

const ruleOf = (genome) =>
  `a popANI of at least ${genome.threshold}% over at least ${Number((100 * genome.min_fraction).toFixed(4))}% of the genome`;

function reasonFor(pair, genome) {
  if (!pair.positions) return "No position is covered in both samples, so nothing can be said.";
  const found = `${counted(pair.differences, "difference")} in ${counted(pair.positions, "position")}, which are ${Math.floor((1000 * pair.positions) / genome.length) / 10}% of the genome.`;
  const unsettled = pair.verdict === "insufficient";
  const meetsRule = pair.popani >= genome.threshold && pair.positions >= genome.min_fraction * genome.length;
  if (unsettled && meetsRule)
    return `${found} But both samples have many positions with several alleles, which can hide the differences between strains, and nothing else shows that they have one in common.`;
  const open = unsettled ? " That does not settle whether the strains are the same or different." : "";
  return `${found}${open} The same strain needs ${ruleOf(genome)}.`;
}

async function pairFacts(pair, genome) {
  if (!pair.positions) return null;
  const [low, high] = await loadInterval(pair);
  return facts([
    ["popANI", ani(pair.popani)],
    ["95% interval", `${ani(low)} to ${ani(high)}`],
    ["conANI", ani(pair.conani)],
    [
      "Differences",
      `${whole(pair.differences)} with no allele in common; ${whole(pair.consensusDifferences)} in consensus`,
    ],
    ["Compared", `${whole(pair.positions)} of ${counted(genome.length, "position")}`],
  ]);
}

function sideBySide(samples, rows) {
  const described = study.metadata.map(({ name, values }) => [name, ...samples.map((sample) => values[sample.index])]);
  const filled = [...rows, ...described.filter(([, a, b]) => a !== null || b !== null)];
  return el(
    "table",
    el(
      "tr",
      el("th"),
      samples.map((sample) => el("td", sampleLink(sample))),
    ),
    filled.map(([name, ...values]) =>
      el(
        "tr",
        el("th", name),
        values.map((value) => el("td", value ?? NONE)),
      ),
    ),
  );
}

/** The verdict in each genome in which both were compared, a few at a time because each loads a file. */
async function acrossGenomes(one, other) {
  const [first, second] = (await Promise.all([one, other].map(loadFound))).map((rows) =>
    rows.filter((row) => row.place !== null),
  );
  const places = new Map(second.map((row) => [row.genome, row.place]));
  const left = first.filter((row) => places.has(row.genome));
  if (!left.length) return el("p", "No genome was compared in both samples.");
  const [grid, more] = [el("table"), el("p", action("Show more genomes", addRows))];
  async function rowFor({ genome, place }) {
    const pair = await loadPair(genome, place, places.get(genome));
    const open = () => showPlaces(genome.index, place, places.get(genome));
    return el(
      "tr",
      el("td", action(genomeTitle(genome), open)),
      el("td", verdictBadge(pair.verdict)),
      el("td.number", ani(pair.popani)),
    );
  }
  async function addRows() {
    const batch = left.splice(0, GENOMES_AT_ONCE);
    more.hidden = !left.length;
    grid.append(...(await Promise.all(batch.map(rowFor))));
  }
  await addRows();
  return el("div", grid, more);
}

/** Content that is filled in when it has loaded, so that it holds nothing up. */
function later(loading) {
  const place = el("div", el("p.caption", "Loading…"));
  loading.then((content) => place.replaceChildren(content));
  return place;
}

function showMembers(genome, a, b) {
  if (a === b) return showSample(a.sample);
  return openPanel(async () => {
    const pair = await loadPair(genome, a.index, b.index);
    const row = (name, text) => [name, text(a), text(b)];
    const levels = study.levels.map((level, i) => row(`Cluster at ${level}%`, (member) => member[`cluster_${i}`]));
    const own = [
      row("Strain", strainOf),
      ...levels,
      row("Depth", (member) => depth(member.depth)),
      row("Breadth", (member) => percent(member.breadth)),
    ];
    return [
      el("h2", `${a.sample.name} and ${b.sample.name}`),
      el("div", genomeLink(genome)),
      el("div.verdict", verdictBadge(pair.verdict), el("p", reasonFor(pair, genome))),
      await pairFacts(pair, genome),
      el("h3", "The two samples"),
      sideBySide([a.sample, b.sample], own),
      el("h3", "In every genome"),
      later(acrossGenomes(a.sample, b.sample)),
    ];
  });
}

async function showPlaces(index, one, other) {
  const genome = await loadGenome(index);
  return showMembers(genome, genome.members[one], genome.members[other]);
}

function showPair(one, other) {
  return openPanel(async () => [
    el("h2", `${one.name} and ${other.name}`),
    el("h3", "In every genome"),
    await acrossGenomes(one, other),
    el("h3", "The two samples"),
    sideBySide([one, other], []),
  ]);
}
