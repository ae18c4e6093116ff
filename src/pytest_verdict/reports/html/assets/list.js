// The list of cases: search, filters and paging. A link such as #suite=0&tag=billing sets the filters.

const PAGE = 50;

/** For each filter, the values that a row has. Tags are matched in any letter case. */
const FACETS = {
  outcome: (row) => [row.result.outcome],
  suite: (row) => [String(row.suite)],
  metric: (row) => Object.keys(row.result.scores),
  tag: (row) => row.result.tags.map((tag) => String(tag).toLowerCase()),
  candidate: (row) => [row.result.candidate ?? []].flat(),
  cause: (row) => [row.result.blame ?? []].flat(),
  case: (row) => [row.name, row.result.id],
};

function searchText(row) {
  const { id, candidate, input, actual_output, expected_output, retrieval_context, context, tags } = row.result;
  row.text ??= [row.name, id, candidate, asText(input), actual_output, expected_output, retrieval_context, context, tags]
    .concat(Object.values(row.result.scores).map((score) => score.reason))
    .concat(Object.values(row.result.pair?.sides ?? {}).map((side) => side.actual_output))
    .flat()
    .join("\n")
    .toLowerCase();
  return row.text;
}

/** Errors, then values from the lowest, then what had nothing to judge. */
function rankBy(metric) {
  return ({ result }) => result.scores[metric].value ?? (result.scores[metric].error ? -1 : 2);
}

class CaseList {
  constructor(form) {
    this.form = form;
    this.rows = readJson("rows").map(([suite, name, result]) => ({ suite, name, result }));
    this.suites = readJson("suite-names");
    for (const id of ["list", "found", "more", "clear"]) this[id] = document.getElementById(id);
    for (const select of form.querySelectorAll("select")) this.offerChoices(select);

    form.addEventListener("submit", (event) => event.preventDefault());
    form.addEventListener("input", () => {
      form.elements.case.value = "";
      this.keepInAddress();
    });
    this.clear.addEventListener("click", () => {
      this.setFilters(new URLSearchParams());
      this.keepInAddress();
      form.elements.search.focus();
    });
    this.more.addEventListener("click", () => this.addPage()[0].firstChild.focus());
    // A link to the filters that are set already changes no address, and must still lead here.
    document.addEventListener("click", ({ target }) => {
      if (target.closest("a")?.hash === location.hash) this.followAddress();
    });
    addEventListener("hashchange", () => this.followAddress());
    this.followAddress() || this.show();
  }

  offerChoices(select) {
    const values = [...new Set(this.rows.flatMap(FACETS[select.name]))];
    const labels = { outcome: WORDS.statuses, suite: this.suites }[select.name];
    for (const value of select.name === "outcome" ? values : values.sort()) {
      select.add(new Option(printable(labels?.[value] ?? value), value));
    }
    select.hidden = values.length < (select.name === "tag" || select.name === "cause" ? 1 : 2);
  }

  get filters() {
    return [...new FormData(this.form)].filter(([, value]) => value);
  }

  setFilters(wanted) {
    for (const control of this.form.elements) {
      const value = wanted.get(control.name) ?? "";
      control.value = control.name === "tag" ? value.toLowerCase() : value;
    }
  }

  followAddress() {
    if (!location.hash.includes("=")) return false;
    this.setFilters(new URLSearchParams(location.hash.slice(1)));
    this.show();
    const heading = document.getElementById("cases");
    heading.focus({ preventScroll: true });
    heading.scrollIntoView();
    return true;
  }

  keepInAddress() {
    this.show();
    history.replaceState(null, "", `#${new URLSearchParams(this.filters)}`);
  }

  show() {
    const { search = "", ...facets } = Object.fromEntries(this.filters);
    const words = search.toLowerCase().split(/\s+/).filter(Boolean);
    const wanted = Object.entries(facets);
    this.matches = this.rows.filter(
      (row) =>
        wanted.every(([name, value]) => FACETS[name](row).includes(value)) &&
        words.every((word) => searchText(row).includes(word)),
    );
    if (facets.metric) {
      const rank = rankBy(facets.metric);
      this.matches.sort((a, b) => rank(a) - rank(b));
    }
    this.clear.hidden = !this.filters.length;
    this.list.replaceChildren();
    this.addPage();
  }

  addPage() {
    const start = this.list.childElementCount;
    const added = this.matches.slice(start, start + PAGE).map((row) => this.entry(row));
    this.list.append(...added);
    const [shown, found] = [start + added.length, this.matches.length];
    const total = counted(this.rows.length, "case");
    const share = this.filters.length ? `${found.toLocaleString("en")} of ${total} match` : total;
    this.found.textContent = shown < found ? `${share}; the first ${shown} are shown.` : `${share}.`;
    this.more.hidden = shown === found;
    return added;
  }

  entry(row) {
    const { suite, name, result } = row;
    const open = row === this.matches[0] && (this.matches.length === 1 || result.outcome !== "passed");
    const place = this.suites.length > 1 ? `${name} · ${this.suites[suite]}` : name;
    const scores = Object.entries(result.scores).map(([metric, score]) =>
      make("span.quiet", `${metric} `, withStatus(score.status, make("b", scoreText(score)))),
    );
    const title = make("span.title", make("b", questionOf(result).slice(0, 300) || name), make("span.quiet", place));
    const summary = [statusBadge(result.outcome), title, make("span.scores", scores)];
    return folded(summary, () => Object.assign(document.createElement("verdict-case"), { result }), open);
  }
}

const filters = document.getElementById("filters");
if (filters) new CaseList(filters);
