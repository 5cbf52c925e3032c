// Starting up, and showing the page that the address names. A page gives its `parts`, and `drawings` to run once they stand.
"use strict";

const PAGES = {
  overview: overviewPage,
  genome: genomePage,
  sharing: sharingPage,
  samples: samplesPage,
  checks: checksPage,
  methods: methodsPage,
};
const TABLES = ["same_species", "samples", "genomes", "groups", "closest", "checks", "thresholds", "distributions"];

let pageTurn = 0;

async function showPage() {
  const [asked, ...numbers] = location.hash.slice(1).split("/");
  const [name, turn, main] = [Object.hasOwn(PAGES, asked) ? asked : "overview", ++pageTurn, byId("page")];
  main.ariaBusy = "true";
  const { parts, drawings = [] } = await PAGES[name](...numbers.map(Number));
  if (turn !== pageTurn) return;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  for (const plot of main.querySelectorAll(".plot")) Plotly.purge(plot);
  hideTooltip();
  const repeats = study.colouring.repeats && ["genome", "samples"].includes(name);
  const notice =
    repeats &&
    el(
      "p.caption",
      `${study.column.name} has more values than there are distinct colours, so colours repeat. Hover to see a value.`,
    );
  main.replaceChildren(...[parts[0], notice, ...parts.slice(1)].filter(Boolean));
  for (const drawing of drawings) {
    await drawing();
    await new Promise((resolve) => setTimeout(resolve)); // lets the browser paint, and take clicks
    if (turn !== pageTurn) return;
  }
  main.ariaBusy = "false";
}

function colourBy(column) {
  Object.assign(study, { column, colouring: colouring(column) });
  byId("colour").value = column?.index ?? "";
}

/** The group column if it has values, or else the first that has a few. */
function firstColumn() {
  const kinds = ({ values }) => new Set(values).size;
  const named = study.metadata.find((column) => column.name === study.colour_by);
  return (
    named ??
    study.metadata.find((column) => kinds(column) > 1 && kinds(column) <= CATEGORIES.length) ??
    study.metadata[0]
  );
}

async function loadStudy() {
  Object.assign(study, ...(await Promise.all(["summary", "study"].map((name) => load(name)))));
  for (const name of TABLES) study[name] = rowsOf(study[name]);
  study.metadata.forEach((column, index) => (column.index = index));
  study.rows = new Map(study.samples.map((sample) => [sample.name, sample.index]));
  for (const genome of study.genomes) genome.sharing = genome.same + genome.probable;
  study.compared = study.genomes
    .filter((genome) => genome.size)
    .sort((a, b) => b.sharing - a.sharing || b.size - a.size);
  study.modelled = study.compared.some((genome) => genome.modelled);
}

async function start() {
  await loadStudy();
  document.title = `${study.title}: MetaTrawl report`;
  byId("made").textContent =
    `Made on ${study.made_at} by MetaTrawl ${study.versions.MetaTrawl}, from ${study.title}. It shows the project as it was then.`;
  byId("colour").append(...study.metadata.map(({ name, index }) => el("option", { value: index }, name)));
  byId("colour").parentNode.hidden = !study.metadata.length;
  byId("colour").addEventListener("change", async ({ target }) => {
    const scrolled = scrollY;
    colourBy(study.metadata[target.value]);
    await showPage();
    if (scrolled) scrollTo(0, scrolled);
  });
  colourBy(firstColumn());
  byId("search").replaceWith(
    searchBox("Sample or genome", (words) => [...genomeMatches(words), ...sampleMatches(words, showSample)]),
  );
  byId("close").addEventListener("click", closePanel);
  addEventListener("keydown", (event) => event.key === "Escape" && closePanel());
  addEventListener("hashchange", () => {
    closePanel();
    scrollTo(0, 0);
    showPage();
  });
  await showPage();
}

start();
