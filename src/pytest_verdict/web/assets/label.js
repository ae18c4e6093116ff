// The labelling page. The server holds the labels, and sends a verdict only for a labelled answer.
// This follows the report's scripts in one module, so a block keeps its names apart from theirs.
{
  const part = (id) => document.getElementById(id);
  const fill = (id, ...children) => part(id).replaceChildren(...make("div", children).childNodes);
  const percent = (share) => `${Math.round(share * 100)}%`;
  const word = (passed) => (passed ? "passed" : "failed");
  const note = part("note");

  let sample, progress;
  // The case in view. One past the last is the summary.
  let place = 0;

  const current = () => sample.cases[place];
  const given = (each) => progress.labels[each?.answer] ?? {};
  const isLabelled = (each) => typeof given(each).label === "boolean";

  async function ask(path, change) {
    const post = { method: "POST", body: JSON.stringify(change), keepalive: true };
    const response = await fetch(path, change && post).catch(() => {
      throw new Error("`verdict label` has stopped. Start it again: earlier labels are safe.");
    });
    const data = parseJson(await response.text());
    if (!response.ok) throw new Error(data.error);
    return data;
  }

  async function save(each, change) {
    try {
      progress = await ask("labels", { metric: sample.metric, answer: each.answer, ...change });
    } catch (error) {
      throw new Error(`Not saved. ${error.message}`);
    }
    part("problem").hidden = true;
  }

  // One action at a time and in order, so that a quick second key is about the next case.
  let queue = Promise.resolve();
  function inTurn(action) {
    queue = queue.then(action).catch((error) => {
      fill("problem", error.message);
      part("problem").hidden = false;
    });
  }

  // Only what was typed here is sent, so that a note from another tab is not written over.
  let isNoteUnsaved = false;
  async function saveNote() {
    if (!isNoteUnsaved) return;
    const text = note.value;
    await save(current(), { note: text.trim().toWellFormed() });
    isNoteUnsaved = note.value !== text;
  }

  async function label(passed) {
    const each = current();
    if (!each) return;
    await saveNote();
    await save(each, { passed });
    const agrees = (given(each).score.status === "passed") === passed;
    fill(
      "said",
      withStatus(agrees ? "passed" : "tolerated", make("span.status", agrees ? "Agreed" : "Disagreed")),
      `Saved. You ${word(passed)} case ${place + 1}, and the judge ${given(each).score.status} it.`,
    );
    show(firstUnlabelled(place + 1));
  }

  function firstUnlabelled(from) {
    const found = sample.cases.findIndex((each, index) => index >= from && !isLabelled(each));
    return found < 0 ? sample.cases.length : found;
  }

  async function go(to) {
    await saveNote();
    progress = await ask("labels");
    show(Math.max(0, Math.min(to, sample.cases.length)));
  }

  function caseView(each) {
    const { score } = given(each);
    const view = document.createElement("verdict-case");
    view.result = { ...each, scores: score ? { [sample.metric]: score } : {}, repeats: [], tags: [], usage: {} };
    return [each.unanswerable && make("p", make("b", "This question has no answer: "), "the right reply is to say so."), view];
  }

  function figures({ balanced_accuracy, false_alarms, misses }) {
    const figure = (title, { value, interval }) =>
      make("div", make("dt", title), make("dd", percent(value), make("span.quiet", ` ${interval.map(percent).join(" to ")}`)));
    return [
      make("dl.facts", figure("Balanced accuracy", balanced_accuracy), figure("Good answers that it failed", false_alarms), figure("Bad answers that it passed", misses)),
      make("p.quiet", "Each range is a 95% interval. A balanced accuracy of 50% is chance."),
    ];
  }

  function link(index, ...text) {
    const button = make("button.link", text);
    button.addEventListener("click", () => inTurn(() => go(index)));
    return button;
  }

  function disagreement(row) {
    const index = sample.cases.findIndex(({ answer }) => answer === row.answer);
    const title = row.earlier ? isolated(row.earlier) : [isolated(row.id), row.question && [": ", isolated(row.question)]];
    return make(
      "li",
      make("p", index < 0 ? title : link(index, title)),
      make("p.quiet", `You ${word(row.label)} it, and the judge ${word(!row.label)} it with ${row.value.toFixed(2)}. `, row.note && isolated(row.note)),
    );
  }

  function summaryView() {
    const { agreement, unjudged } = progress;
    const left = sample.cases.filter((each) => !isLabelled(each)).length;
    const rows = agreement?.disagreements ?? [];
    const heading = agreement && `The judge agrees with ${agreement.labelled - rows.length} of ${agreement.basis}`;
    return [
      make("h2", heading || "No labels yet"),
      agreement && (agreement.problem ? make("p", `${sentence(agreement.problem)}.`) : figures(agreement)),
      left && make("p", link(firstUnlabelled(0), `Label the ${counted(left, "case")} that you skipped`)),
      unjudged && make("p.quiet", `Not counted until the next run judges them: ${counted(unjudged, "label")} of other answers.`),
      rows.length && [make("h3", counted(rows.length, "disagreement")), make("ul.plain", rows.map(disagreement))],
      make("h3", "Next"),
      make("p", "Commit ", make("code", sample.file), ". Every run now checks the judge against it."),
      sample.others.length && make("p", `These labels are about ${sample.metric} alone. For the rest, run `, make("code", "verdict label"), " with ", sample.others.map((flag, n) => [n && " or ", make("code", flag)]), "."),
      make("p", "To gate on the agreement, give the metric ", make("code", "agreement: 0.8"), ". To teach a chat judge, give it the ids of some disagreements as ", make("code", "examples:"), "."),
    ];
  }

  function show(to) {
    place = to;
    const each = current();
    const size = sample.cases.length;
    const done = sample.cases.filter(isLabelled).length;
    fill("place", each ? [make("b", `Case ${place + 1} of ${size}`), " ", make("span.quiet", isolated(each.id))] : make("b", "Result"));
    fill("task", each ? ["Does this pass on ", isolated(sample.metric), "?"] : ["You and the judge on ", isolated(sample.metric)]);
    fill("tally", `${done} labelled`);
    Object.assign(part("done"), { max: size, value: done });
    fill("shown", each ? caseView(each) : summaryView());
    // Calls and references are what some metrics are about, so nothing starts folded.
    for (const folds of part("shown").querySelectorAll("verdict-case > details, .turn > details")) folds.open = true;
    // A note may have been begun while the last label was on its way.
    isNoteUnsaved &&= Boolean(each);
    if (!isNoteUnsaved) note.value = given(each).note ?? "";
    const isWriting = Boolean(each) && document.activeElement === note;
    note.hidden = !note.value && !isWriting;
    for (const id of ["pass", "fail", "write", "skip"]) part(id).disabled = !each;
    part("back").disabled = place === 0;
    part("pass").ariaPressed = given(each).label === true;
    part("fail").ariaPressed = given(each).label === false;
    if (!isWriting) part("task").focus();
    scrollTo(0, 0);
  }

  function write() {
    if (!current()) return;
    note.hidden = false;
    note.focus();
  }

  const actions = {
    pass: () => inTurn(() => label(true)),
    fail: () => inTurn(() => label(false)),
    back: () => inTurn(() => go(place - 1)),
    skip: () => inTurn(() => go(place + 1)),
    // At once, or the note's first letters would be taken for keys.
    write,
  };
  const KEYS = { p: "pass", f: "fail", n: "write", b: "back", arrowleft: "back", s: "skip", arrowright: "skip" };

  function onKey(event) {
    if (event.target === note) {
      // The Enter that settles a word in an input method is not the end of the note.
      const isComposing = event.isComposing || event.keyCode === 229;
      if (!isComposing && ["Enter", "Escape"].includes(event.key)) part("task").focus({ preventScroll: true });
      return;
    }
    if (event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
    // Under an input method or another script, the key's place on the keyboard counts.
    const isLatin = /^([ -~]|Arrow\w+)$/.test(event.key);
    const name = KEYS[(isLatin ? event.key : event.code.replace(/^Key/, "")).toLowerCase()];
    if (!name) return;
    event.preventDefault();
    actions[name]();
  }

  inTurn(async () => {
    [sample, progress] = await Promise.all([ask("cases"), ask("labels")]);
    document.title = `Label ${sample.metric} in ${sample.suite}`;
    fill("suite", isolated(sample.suite), ` · ${sample.cases.length} of ${counted(sample.population, "case")}, at random`);
    fill("meaning", sample.description, sample.others.some((flag) => flag.startsWith("--metric")) && make("span.quiet", " Judge this alone."));
    fill("said", "The judge's verdict comes after yours.");
    for (const [id, action] of Object.entries(actions)) {
      // Safari leaves the focus in the note when a button is tapped.
      part(id).addEventListener("click", () => (note.blur(), action()));
    }
    addEventListener("keydown", onKey);
    note.addEventListener("input", () => (isNoteUnsaved = true));
    note.addEventListener("blur", () => inTurn(saveNote));
    addEventListener("pagehide", () => saveNote().catch(() => {}));
    show(firstUnlabelled(0));
  });
}
