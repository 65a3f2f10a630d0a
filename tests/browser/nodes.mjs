// A daemon whose only node serves no logs.

import { inBrowser, row, see, visit } from "./support.mjs";

await inBrowser(async (page) => {
  await see(page.getByRole("status"), /No node serves eth_getLogs.*free key.*--rpc-url/);
  await visit(page, "nodes");
  await see(row(page, "eth_getLogs"), "Not served");
  await see(row(page, "eth_getBlockByNumber"), "Served");
});
