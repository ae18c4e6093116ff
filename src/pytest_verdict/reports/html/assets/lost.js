// A file host shows 404.html under the wrong address itself, so its links must climb out of that.

const inside = location.pathname.match(/\/(?:runs|changes)\/.*$/)?.[0] ?? "/";
for (const link of document.links) {
  link.href = "../".repeat(inside.split("/").length - 2) + link.getAttribute("href");
}
