// A conversation as a chat. Calls and their results are folded, unless one is at fault.

// In a longer chat, the stretches that are far from any fault are folded too.
const MOST_TURNS_UNFOLDED = 12;

const faultBadge = ({ verdict }) => withStatus("failed", make("span.status", verdict.replaceAll("_", " ")));

/** The arguments of a call that are not as expected. */
function differenceList(differences = []) {
  const line = ({ argument, expected, actual }) =>
    make("p.text.data", `${argument || "arguments"}: `, make("mark.fault", actual ?? "absent"), `, expected ${expected ?? "none"}`);
  return differences.map(line);
}

function toolCall({ name, arguments: given, result, failed }, faults) {
  const brief = asText(given ?? "", 0);
  const summary = [
    make("code", `${name}(${brief.length > 70 ? `${brief.slice(0, 70)}…` : brief})`),
    failed && withStatus("tolerated", make("span.status", "the call failed")),
    faults.map(faultBadge),
  ];
  const parts = [["Arguments", given], [failed ? "Error" : "Result", result]].filter(([, value]) => value !== undefined);
  const build = () => [faults.map((fault) => differenceList(fault.differences)), pairs(parts)];
  return folded(summary, build, faults.length > 0);
}

function chatTurn({ role, content, tool_calls, passages, unread }, index, faults) {
  const { inWords = [], inCalls = [], whole = [] } = Object.groupBy(faults, ({ span, call }) =>
    call !== undefined ? "inCalls" : span ? "inWords" : "whole",
  );
  const ranges = inWords.map(({ span: [start, end], verdict }) => ({ start, end, label: verdict }));
  const text = content && make("p.text", withFaults(content, ranges));
  const node = make(
    "div.turn",
    make("p.quiet", `${index + 1}. ${sentence(role)}`, whole.map(faultBadge)),
    passages.length && folded(`${counted(passages.length, "passage")} retrieved`, () => make("ol", passages.map((each) => make("li.text", each)))),
    role === "system" && content.length > 200 && !faults.length ? folded("Instructions", () => text) : text,
    unread.length && make("p.quiet", unread.map((kind) => make("span.media", `${sentence(kind)}, not read`))),
    tool_calls.map((call, number) => toolCall(call, inCalls.filter((fault) => fault.call === number))),
  );
  node.dataset.role = role;
  return faults.length ? withStatus("failed", node) : node;
}

/** `faults` are claims. One about `actual_output` is about the last reply. */
function chat(turns, faults = []) {
  const last = turns.findLastIndex(({ role, content }) => role === "assistant" && content.trim());
  const inLast = ({ subject, span, text }) => subject === "actual_output" && (span || turns[last]?.content.includes(text));
  const byTurn = Map.groupBy(faults, (fault) => fault.turn ?? (inLast(fault) ? last : undefined));
  const draw = (index) => chatTurn(turns[index], index, byTurn.get(index) ?? []);
  const faulty = [...byTurn.keys()].filter((index) => turns[index]);
  const isFar = (index) => turns.length > MOST_TURNS_UNFOLDED && faulty.length > 0 && faulty.every((at) => Math.abs(at - index) > 2);
  const stretches = [];
  for (const index of turns.keys()) {
    if (index && isFar(index) === isFar(index - 1)) stretches.at(-1).push(index);
    else stretches.push([index]);
  }
  const stretch = (each) => (isFar(each[0]) ? folded(counted(each.length, "more turn"), () => each.map(draw)) : each.map(draw));
  return make("div.chat", stretches.map(stretch));
}
