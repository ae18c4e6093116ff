// The list of cases: search, filters and paging. The address holds all that is shown:
// #suite=0&tag=billing sets the filters, and open=0/c7 is the case that is open.

const PAGE = 50;

/** For each filter, the values that a row has. Tags are matched in any letter case. */
const FACETS = {
  outcome: (row) => [row.result.standing ?? row.result.outcome],
  suite: (row) => [String(row.suite)],
  metric: (row) => Object.keys(row.result.scores),
  tag: (row) => row.result.tags.map((tag) => String(tag).toLowerCase()),
  candidate: (row) => (row.result.candidate ? [row.result.candidate] : []),
  cause: (row) => (row.result.blame ? [row.result.blame] : []),
  gate: (row) => row.result.gates ?? [],
  case: (row) => [row.name, row.result.id],
};

function textsIn(value, found = []) {
  if (typeof value !== "object") found.push(value);
  else for (const part of Array.isArray(value) ? value : Object.values(value ?? {})) textsIn(part, found);
  return found;
}

function searchText(row) {
  const { id, candidate, input, actual_output, expected_output, retrieval_context, context, tags } = row.result;
  const { metadata, transcript, tools_called, remarks = [], scores, pair } = row.result;
  return textsIn([
    [row.name, id, candidate, input, actual_output, expected_output, retrieval_context, context, tags],
    [metadata, transcript, tools_called, remarks.map((remark) => remark.text)],
    Object.values(scores).map((score) => score.reason),
    Object.values(pair?.sides ?? {}).map((side) => side.actual_output),
  ])
    .join("\n")
    .toLowerCase();
}

/** Errors, then values from the lowest, then what had nothing to judge. */
function rankBy(metric) {
  return ({ result }) => result.scores[metric].value ?? (result.scores[metric].error ? -1 : 2);
}

/** The candidates' answers to one case share a key, and so an entry in the list. */
function readRows() {
  const remarks = readJson("remarks");
  return readJson("rows").map(([suite, name, result, more]) => {
    Object.assign(result, more);
    result.remarks &&= result.remarks.map((number) => remarks[number]);
    return { suite, name, result, key: `${suite}/${result.candidate && !result.pair ? result.id : name}` };
  });
}

class CaseList {
  constructor(form) {
    this.form = form;
    this.rows = readRows();
    this.groups = Map.groupBy(this.rows, (row) => row.key);
    this.suites = readJson("suite-names");
    this.noun = this.rows.some((row) => row.result.pair) ? "item" : "case";
    for (const id of ["list", "found", "more", "all", "clear"]) this[id] = document.getElementById(id);
    for (const select of form.querySelectorAll("select")) this.offerChoices(select);

    form.addEventListener("submit", (event) => event.preventDefault());
    form.addEventListener("input", ({ target }) => {
      form.elements.case.value = "";
      this.filter({ typing: target.name === "search" });
    });
    this.clear.addEventListener("click", () => {
      this.setFilters(new URLSearchParams());
      this.filter();
      form.elements.search.focus();
    });
    this.more.addEventListener("click", () => this.add(PAGE)[0].firstChild.focus());
    this.all.addEventListener("click", () => this.add(Infinity)[0].firstChild.focus({ preventScroll: true }));
    // A link to the filters that are set already changes no address, and must still lead here.
    document.addEventListener("click", ({ target }) => {
      if (target.closest("a")?.href === location.href) this.followAddress();
    });
    addEventListener("hashchange", () => this.followAddress());
    this.followAddress();
  }

  offerChoices(select) {
    const [valuesOf, seen] = [FACETS[select.name], new Set()];
    for (const row of this.rows) for (const value of valuesOf(row)) seen.add(value);
    const values = [...seen];
    const labels = { outcome: WORDS.statuses, suite: this.suites }[select.name];
    for (const value of select.name === "outcome" ? values : values.sort()) {
      select.add(new Option(printable(labels?.[value] ?? value), value));
    }
    select.hidden = values.length < (["tag", "cause", "gate"].includes(select.name) ? 1 : 2);
  }

  get filters() {
    return [...new FormData(this.form)].filter(([, value]) => value);
  }

  setFilters(wanted) {
    for (const control of this.form.elements) {
      const given = wanted.get(control.name) ?? "";
      const value = control.name === "tag" ? given.toLowerCase() : given;
      control.value = value;
      // A value that no case has must match nothing, not everything.
      if (control.options && control.value !== value) {
        control.add(new Option(printable(value), value, false, true));
        control.hidden = false;
      }
    }
  }

  followAddress() {
    const isOurs = location.hash.includes("=");
    const wanted = new URLSearchParams(isOurs ? location.hash.slice(1) : "");
    this.typing = false;
    this.setFilters(wanted);
    const opened = this.show(wanted.get("open"));
    if (!isOurs) return;
    const place = opened?.firstChild ?? document.getElementById("cases");
    place.focus({ preventScroll: true });
    place.scrollIntoView();
  }

  /** Each change of filter is a step that Back undoes. A word that is being typed is one step. */
  filter({ typing = false } = {}) {
    history[typing && this.typing ? "replaceState" : "pushState"](null, "", this.address());
    this.typing = typing;
    this.show();
  }

  address(open) {
    return `#${new URLSearchParams([...this.filters, ...(open ? [["open", open]] : [])])}`;
  }

  /** Returns the entry with the key `open`, if it is among the matches. */
  show(open) {
    const { search = "", ...facets } = Object.fromEntries(this.filters);
    const words = search.toLowerCase().split(/\s+/).filter(Boolean);
    const wanted = Object.entries(facets);
    const rows = this.rows.filter(
      (row) =>
        wanted.every(([name, value]) => FACETS[name](row).includes(value)) &&
        words.every((word) => (row.text ??= searchText(row)).includes(word)),
    );
    if (facets.metric) {
      const rank = rankBy(facets.metric);
      rows.sort((a, b) => rank(a) - rank(b));
    }
    const listed = new Set();
    this.matches = rows.filter(({ key }) => !listed.has(key) && listed.add(key));
    const place = open ? this.matches.findIndex((row) => row.key === open) : -1;
    const first = this.matches[0];
    const deserves = first && (this.matches.length === 1 || FACETS.outcome(first)[0] !== "passed");
    this.opened = this.matches[place] ?? (deserves && first);
    this.clear.hidden = !this.filters.length;
    this.list.replaceChildren();
    return this.add(Math.max(PAGE, place + 1))[place];
  }

  add(most) {
    const start = this.list.childElementCount;
    const added = this.matches.slice(start, start + most).map((row) => this.entry(row));
    this.list.append(...added);
    const [shown, found] = [start + added.length, this.matches.length];
    const total = counted(this.groups.size, this.noun);
    const share = this.filters.length ? `${grouped(found)} of ${total} match` : total;
    this.found.textContent = shown < found ? `${share}; the first ${shown} are shown.` : `${share}.`;
    this.more.hidden = this.all.hidden = shown === found;
    return added;
  }

  entry(row) {
    const { suite, result } = row;
    const rivals = this.groups.get(row.key).map((each) => each.result);
    rivals.sort((a, b) => a.column - b.column);
    const id = rivals.length > 1 || !result.candidate ? result.id : `${result.id}/${result.candidate}`;
    const figure = (name, score) => make("span.quiet", isolated(name), " ", withStatus(score.status, make("b", scoreText(score))));
    const scores =
      rivals.length > 1
        ? rivals.map((each) => each.scores[each.decided_by] && figure(each.candidate, each.scores[each.decided_by]))
        : Object.entries(result.scores).map(([metric, score]) => figure(metric, score));
    const title = make(
      "span.title",
      Object.assign(make("b", questionOf(result).slice(0, 300) || id), { dir: "auto" }),
      make("span.quiet", isolated(id), this.suites.length > 1 && [" · ", isolated(this.suites[suite])]),
    );
    const summary = [statusBadge(FACETS.outcome(row)[0]), title, make("span.scores", scores)];
    const build = () => Object.assign(document.createElement("verdict-case"), { result, rivals });
    const entry = folded(summary, build, row === this.opened);
    // The click comes before the entry opens or closes.
    entry.firstChild.addEventListener("click", () => history.replaceState(null, "", this.address(!entry.open && row.key)));
    return entry;
  }
}

const filters = document.getElementById("filters");
if (filters) new CaseList(filters);
