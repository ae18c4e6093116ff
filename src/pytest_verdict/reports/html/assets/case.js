// <verdict-case>: one case in full, for any page. Give it what `shown_case` returns, as JSON in
// `data-case` or parsed in `result`. With `rivals`, the candidates' answers stand side by side.

const WORDS = readJson("verdict-words");
const OTHER_FIELDS = {
  choices: "Choices",
  grader: "Grader",
  constraints: "Constraints",
  acceptable: "Also acceptable",
  simulate: "Simulated user",
  checks: "Checks",
  tools_called: "Tools called",
  expected_tools: "Tools expected",
  retrieved_ids: "Retrieved ids",
  relevant_ids: "Relevant ids",
  label: "Label",
  metric_labels: "Labels",
  latency: "Seconds to answer",
  inference: "What the answer took",
  metadata: "Other columns",
};

const statusBadge = (status) => withStatus(status, make("span.status", WORDS.statuses[status]));
const isEmpty = (value) => value === undefined || (typeof value === "object" && !Object.keys(value).length);
const field = (title, ...content) => make("div", make("h5", title), content);

/** Two decimals, or as many as keep a score from seeming to reach 1, or a pass mark that it missed. */
function scoreText({ value, threshold, status }) {
  if (value === undefined) return WORDS.statuses[status].toLowerCase();
  const missed = status === "failed" ? threshold : value < 1 - 1e-9 ? 1 : Infinity;
  return value.toFixed([2, 3, 4, 6].find((places) => Number(value.toFixed(places)) < missed) ?? 10);
}

const isChat = (input) => Array.isArray(input) && input.length && input.every((turn) => turn?.role && turn.tool_calls);

/** What was asked. For a chat, that is its last turn. */
const questionOf = ({ input }) => asText((isChat(input) ? input.at(-1).content : input) ?? "");

function pairs(entries) {
  const value = (data) => make(typeof data === "string" ? "dd.text" : "dd.text.data", asText(data));
  return make("dl.pairs", entries.map(([name, data]) => [make("dt", name), value(data)]));
}

function question({ input }) {
  if (isChat(input)) return field("Conversation", chat(input));
  return input !== undefined && field("Question", make("p.text", asText(input)));
}

/** The faulty claims, with the field that each is about. */
function faultsOf(result) {
  return Object.values(result.scores).flatMap(({ claims, subject }) =>
    claims.filter((claim) => claim.faulty).map((claim) => ({ ...claim, subject })),
  );
}

/** The lines that the judge held the faults against. When that is nearly all, marks would say nothing. */
function quotesIn(passages, faults) {
  const whole = passages.join("");
  const lines = new Set(faults.flatMap((claim) => claim.evidence?.split("\n") ?? []));
  const quotes = [...lines].filter((line) => line && whole.includes(line));
  return quotes.join("").length < 0.9 * whole.length ? quotes : [];
}

function rangesIn(faults, name, offset = 0) {
  return faults
    .filter(({ subject, span }) => subject === name && span)
    .map(({ span: [start, end], verdict }) => ({ start: start - offset, end: end - offset, label: verdict }));
}

function judgedText(title, name, result) {
  if (result[name] === undefined) return null;
  const text = result[name] ? withFaults(result[name], rangesIn(faultsOf(result), name)) : make("i.quiet", "Empty");
  return field(title, make("p.text", text));
}

/** Of many passages, those with a mark are shown and the rest folded, so that it is in view. */
function passages(title, name, result) {
  if (result[name] === undefined) return null;
  const faults = faultsOf(result);
  const quotes = quotesIn(result[name], faults);
  // A span in passages counts as if they were joined by blank lines.
  let offset = 0;
  const items = result[name].map((text, index) => {
    const parts = withFaults(text, rangesIn(faults, name, offset));
    offset += Array.from(text).length + 2;
    return Object.assign(make("li.text", parts.length > 1 ? parts : withQuotes(text, quotes)), { value: index + 1 });
  });
  const { shown = [], rest = [] } = Object.groupBy(items, (item) => (item.querySelector("mark") ? "shown" : "rest"));
  if (!shown.length || items.length <= 3) return field(title, items.length ? make("ol", items) : make("i.quiet", "None"));
  return field(title, make("ol", shown), rest.length && folded(counted(rest.length, "other passage"), () => make("ol", rest)));
}

/** A row may have an answer of its own, with a transcript that is only kept beside it. */
const isJudgedAsChat = ({ transcript, transcript_is_aside }) => transcript && !transcript_is_aside;

function answer(title, result) {
  if (!isJudgedAsChat(result)) return judgedText(title, "actual_output", result);
  return field(title, chat(result.transcript, faultsOf(result)));
}

function sides(result) {
  const aside = result.transcript && folded("The conversation", () => chat(result.transcript, faultsOf(result).filter((fault) => "turn" in fault)));
  const said = isJudgedAsChat(result) ? answer("Conversation", result) : [question(result), answer("Answer", result), aside];
  const evidence = [
    judgedText("Expected answer", "expected_output", result),
    passages("Evidence retrieved", "retrieval_context", result),
    passages("Reference context", "context", result),
  ];
  return make("div.sides", make("div.side", said), make("div.side", evidence));
}

function claimList(claims) {
  const item = ({ verdict, text, probability, justification, evidence, faulty, turn, differences }) => {
    const chance = probability !== undefined && make("span.quiet", ` (the judge's own score: ${probability.toFixed(2)})`);
    const place = turn === undefined ? "" : `, in turn ${turn + 1}`;
    const node = make(
      "li",
      make("p.text", make("b", `${sentence(verdict.replaceAll("_", " "))}${place}: `), isolated(text), chance),
      justification && make("p.text.quiet", justification),
      evidence && make("p.quiet", differences?.length ? "The call that was made: “" : "Checked against: “", isolated(evidence), "”"),
      differenceList(differences),
    );
    return withStatus(faulty ? "failed" : "not_applicable", node);
  };
  return make("ul.claims", claims.map(item));
}

/** Its first line says what happened. The rest, such as a traceback, keeps its layout. */
function errorText(reason) {
  const [first, ...rest] = reason.split("\n");
  return [make("p.text", first), rest.length && make("pre", rest.join("\n").replace(/^\n+/, ""))];
}

function scoreSection([name, score]) {
  const faulty = score.claims.filter((claim) => claim.faulty);
  const sound = score.claims.filter((claim) => !claim.faulty);
  const hasValue = score.value !== undefined;
  const details = Object.entries(score.details);
  return make(
    "section.score",
    make(
      "p",
      make("b", name, hasValue && ` ${scoreText(score)}`),
      hasValue && name.startsWith(WORDS.rubric) && make("span", `(${Number((1 + 4 * score.value).toFixed(2))} of 5)`),
      statusBadge(score.status),
      hasValue && make("span.quiet", `pass mark ${score.threshold}`),
    ),
    score.reason && (score.error ? errorText(score.reason) : make("p.text", score.reason)),
    score.details.critical_issue && make("p.text", make("b", "Critical issue: "), asText(score.details.critical_issue)),
    faulty.length && claimList(faulty),
    sound.length && folded(`${counted(sound.length, "check")} with no fault`, () => claimList(sound)),
    details.length && folded("How it was scored", () => pairs(details)),
  );
}

/** What fell short comes first. An error that cost several metrics their scores is given once. */
function scoreSections(scores) {
  const passed = ([, score]) => score.status === "passed";
  const ordered = Object.entries(scores).toSorted((a, b) => passed(a) - passed(b));
  const groups = Map.groupBy(ordered, ([, score]) => (score.error ? score.reason : score));
  return [...groups.values()].map((group) => scoreSection([group.map(([name]) => name).join(", "), group[0][1]]));
}

function judgement(result) {
  return [sides(result), ...(result.pair ? pairOf(result.pair) : []), ...scoreSections(result.scores)];
}

/** Two candidates' answers, side by side. */
function pairOf({ sides, winner, votes, label }) {
  const side = ([name, { actual_output, inference, scores }]) => {
    const answer = actual_output ?? inference.error ?? "No answer";
    const title = name === winner ? `${name}, the winner` : name;
    return make("div.side", field(title, make("p.text", answer)), scoreSections(scores));
  };
  const vote = ({ judge, winner }) => `${judge}: ${winner ?? "a tie"}`;
  return [
    make("div.sides", Object.entries(sides).map(side)),
    make("p.quiet", [...votes.map(vote), ...(label ? [`label: ${label}`] : [])].join(" · ")),
  ];
}

function repeatsOf(result) {
  return result.repeats.map((attempt, index) => {
    const scores = Object.entries(attempt.scores).map(([name, score]) => `${name} ${scoreText(score)}`);
    return folded(`Try ${index + 1}: ${scores.join(", ")}`, () => judgement(attempt));
  });
}

function footnote({ origin, tags, critical, usage }) {
  const cost = usage.cost_usd === undefined ? "cost unknown" : `$${usage.cost_usd.toFixed(usage.cost_usd ? 4 : 2)}`;
  const parts = [
    critical && "Critical: this case must pass",
    origin && [origin.path, origin.line].filter(Boolean).join(":"),
    tags.length && `tags: ${tags.join(", ")}`,
    usage.calls && `${counted(usage.calls, "model call")}, ${cost}`,
  ];
  return make("p.quiet", parts.filter(Boolean).join(" · "));
}

function caseParts(result) {
  const others = Object.entries(OTHER_FIELDS)
    .filter(([name]) => !isEmpty(result[name]))
    .map(([name, title]) => [title, result[name]]);
  return [
    ...(result.remarks ?? []).map(({ status, text }) => withStatus(status, make("div.remark", errorText(text)))),
    ...judgement(result),
    result.blame && make("p", make("b", `Cause: ${result.blame}. `), `${sentence(WORDS.causes[result.blame])}.`),
    ...repeatsOf(result),
    result.thinking && folded("The model's thinking, which was not judged", () => make("p.text", result.thinking)),
    others.length && folded("More about this case", () => pairs(others)),
    footnote(result),
  ].filter(Boolean);
}

/** One case as each candidate answered it. */
function rivalParts(rivals) {
  const side = (each) => {
    const title = [isolated(each.candidate), " ", statusBadge(each.standing ?? each.outcome)];
    return make("div.side", answer(title, each) ?? field(title), scoreSections(each.scores));
  };
  return [
    question(rivals[0]),
    judgedText("Expected answer", "expected_output", rivals[0]),
    make("div.sides", rivals.map(side)),
    ...rivals.map((each) => folded(["All about the answer of ", isolated(each.candidate)], () => caseParts(each))),
  ].filter(Boolean);
}

customElements.define(
  "verdict-case",
  class extends HTMLElement {
    connectedCallback() {
      const result = this.result ?? parseJson(this.dataset.case);
      this.replaceChildren(...(this.rivals?.length > 1 ? rivalParts(this.rivals) : caseParts(result)));
      // A long passage scrolls, and must start at its mark.
      for (const list of this.querySelectorAll(".side ol:has(mark)")) {
        const mark = list.querySelector("mark");
        if (mark.offsetTop + mark.offsetHeight > list.clientHeight) list.scrollTop = mark.offsetTop - 48;
      }
    }
  },
);
