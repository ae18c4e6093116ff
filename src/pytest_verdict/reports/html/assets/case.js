// <verdict-case>: one case in full. The report and pytest-html's page both use it.

const WORDS = readJson("verdict-words");
const OTHER_FIELDS = {
  choices: "Choices",
  grader: "Grader",
  constraints: "Constraints",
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

/** Two decimals, or more when two would seem to reach a pass mark that was missed. */
function scoreText({ value, threshold, status }) {
  if (value === undefined) return WORDS.statuses[status].toLowerCase();
  return value.toFixed(status === "failed" && Number(value.toFixed(2)) >= threshold ? 4 : 2);
}

function chatTurns(input) {
  const turns = Array.isArray(input) ? input : input?.messages;
  return Array.isArray(turns) && turns.length && turns.every((turn) => turn?.role) ? turns : null;
}

/** What was asked. For a chat, that is its last turn. */
function questionOf({ input }) {
  return asText((chatTurns(input)?.at(-1).content ?? input) ?? "");
}

/** A part that is built when it is first opened. */
function folded(title, build, open = false) {
  const details = Object.assign(make("details", make("summary", title)), { open });
  const fill = () => details.append(...[build()].flat());
  if (open) fill();
  else details.addEventListener("toggle", fill, { once: true });
  return details;
}

function pairs(entries) {
  const value = (data) => make(typeof data === "string" ? "dd.text" : "dd.text.data", asText(data));
  return make("dl.pairs", entries.map(([name, data]) => [make("dt", name), value(data)]));
}

function question({ input }) {
  const turns = chatTurns(input);
  if (!turns) return input !== undefined && field("Question", make("p.text", asText(input)));
  const line = ({ role, content, ...rest }) => make("p.text", make("b", `${role}: `), asText(content ?? rest));
  return field("Conversation", turns.map(line));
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

function sides(result, faults) {
  const rangesIn = (name, offset = 0) =>
    faults
      .filter(({ subject, span }) => subject === name && span)
      .map(({ span: [start, end], verdict }) => ({ start: start - offset, end: end - offset, label: verdict }));
  const judged = (title, name) => {
    if (result[name] === undefined) return null;
    const text = result[name] ? withFaults(result[name], rangesIn(name)) : make("i.quiet", "Empty");
    return field(title, make("p.text", text));
  };
  const passages = (title, name) => {
    if (result[name] === undefined) return null;
    // A span in passages counts as if they were joined by blank lines.
    let offset = 0;
    const quotes = quotesIn(result[name], faults);
    const items = result[name].map((text) => {
      const ranges = rangesIn(name, offset);
      offset += Array.from(text).length + 2;
      const parts = withFaults(text, ranges);
      return make("li.text", parts.length > 1 ? parts : withQuotes(text, quotes));
    });
    return field(title, items.length ? make("ol", items) : make("i.quiet", "None"));
  };
  const answer = [question(result), judged("Answer", "actual_output")];
  const evidence = [
    judged("Expected answer", "expected_output"),
    passages("Evidence retrieved", "retrieval_context"),
    passages("Reference context", "context"),
  ];
  return make("div.sides", make("div.side", answer), make("div.side", evidence));
}

function claimList(claims) {
  const item = ({ verdict, text, probability, justification, evidence, faulty }) => {
    const chance = probability !== undefined && make("span.quiet", ` (the judge's own score: ${probability.toFixed(2)})`);
    const node = make(
      "li",
      make("p.text", make("b", `${sentence(verdict.replaceAll("_", " "))}: `), text, chance),
      justification && make("p.text.quiet", justification),
      evidence && make("p.quiet", `Checked against: “${evidence}”`),
    );
    return withStatus(faulty ? "failed" : "not_applicable", node);
  };
  return make("ul.claims", claims.map(item));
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
      statusBadge(score.status),
      hasValue && make("span.quiet", `pass mark ${score.threshold}`),
    ),
    score.reason && make("p.text", score.reason),
    score.details.critical_issue && make("p.text", make("b", "Critical issue: "), asText(score.details.critical_issue)),
    faulty.length && claimList(faulty),
    sound.length && folded(`${counted(sound.length, "check")} with no fault`, () => claimList(sound)),
    details.length && folded("How it was scored", () => pairs(details)),
  );
}

function judgement(result) {
  const answers = result.pair ? pairOf(result.pair) : [];
  const passed = ([, score]) => score.status === "passed";
  const scores = Object.entries(result.scores).toSorted((a, b) => passed(a) - passed(b));
  return [sides(result, faultsOf(result)), ...answers, ...scores.map(scoreSection)];
}

/** Two candidates' answers, side by side. */
function pairOf({ sides, winner, votes, label }) {
  const side = ([name, { actual_output, inference, scores }]) => {
    const answer = actual_output ?? inference.error ?? "No answer";
    const title = name === winner ? `${name}, the winner` : name;
    return make("div.side", field(title, make("p.text", answer)), Object.entries(scores).map(scoreSection));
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
    ...judgement(result),
    result.blame && make("p", make("b", `Cause: ${result.blame}. `), `${sentence(WORDS.causes[result.blame])}.`),
    ...repeatsOf(result),
    result.thinking && folded("The model's thinking, which was not judged", () => make("p.text", result.thinking)),
    others.length && folded("More about this case", () => pairs(others)),
    footnote(result),
  ].filter(Boolean);
}

customElements.define(
  "verdict-case",
  class extends HTMLElement {
    connectedCallback() {
      this.replaceChildren(...caseParts(this.result ?? JSON.parse(this.dataset.case)));
    }
  },
);
