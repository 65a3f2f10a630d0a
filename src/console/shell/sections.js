// The menu, with the key that follows "g" to reach each page.

/** @type {{name?: string, sections: [import("../ui/icons.js").Icon, string][]}[]} */
export const MENU = [
  {
    sections: [
      ["today", "t"],
      ["queue", "q"],
      ["unexplained", "u"],
      ["payouts", "p"],
    ],
  },
  {
    name: "Records",
    sections: [
      ["customers", "c"],
      ["orders", "o"],
      ["refunds", "r"],
      ["transfers", "x"],
      ["wallets", "w"],
    ],
  },
  {
    name: "Office",
    sections: [
      ["books", "b"],
      ["import", "i"],
      ["audit", "h"],
      ["deliveries", "d"],
      ["nodes", "n"],
    ],
  },
];
