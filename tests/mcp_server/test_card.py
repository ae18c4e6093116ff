import pytest
from support.browser import browser, page  # noqa: F401
from support.mcp_servers import rag_rows

# The host's side of MCP Apps, scripted: answer the handshake, then hand over the result.
HOST = """([card, result]) => {
  const frame = document.createElement("iframe");
  const send = (message) => frame.contentWindow.postMessage({jsonrpc: "2.0", ...message}, "*");
  window.heard = [];
  addEventListener("message", ({data}) => {
    heard.push(data);
    if (data.method === "ui/initialize")
      send({id: data.id, result: {hostContext: {theme: "dark"}}});
    if (data.method === "ui/notifications/initialized")
      send({method: "ui/notifications/tool-result", params: result});
    if (data.method === "ui/notifications/size-changed") frame.height = data.params.height;
  });
  Object.assign(frame, {sandbox: "allow-scripts", width: 640, srcdoc: card});
  document.body.append(frame);
}"""


@pytest.mark.slow
def test_the_card_shows_a_run_as_text_and_links_to_its_report(web_agent, page, name):  # noqa: F811
    agent, markup = web_agent, "<img src=x onerror=alert(1)>"
    tools = {tool.name: tool for tool in agent.portal.call(agent.client.list_tools).tools}
    uri = tools["run_eval"].meta["ui"]["resourceUri"]
    (card,) = agent.portal.call(agent.client.read_resource, uri).contents
    assert card.mime_type == "text/html;profile=mcp-app"
    gated = {"faithfulness": {"mean": 0.97}}
    result = agent.raw("run_eval", cases=rag_rows(markup), metrics=gated, label=name)

    page.evaluate(HOST, [card.text, result.model_dump(mode="json", by_alias=True)])
    shown = page.frame_locator("iframe")
    shown.get_by_role("button").click()
    text = shown.locator("main").inner_text()
    parts = ("failed", "0.88", "0.97", "3 of 4 passed", "unicorn", markup)
    assert [part for part in parts if part not in text] == []
    asked = page.wait_for_function("heard.find((message) => message.method === 'ui/open-link')")
    assert asked.json_value()["params"]["url"] == result.structured_content["report_url"]
    assert page.requested == []
