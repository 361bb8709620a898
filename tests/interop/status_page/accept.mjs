// Accepts the incident that the status page shows, and prints its notice: accept.mjs BROWSER ADMIN_URL
import { chromium } from 'playwright-core';

const [executablePath, admin] = process.argv.slice(2);
const browser = await chromium.launch({ executablePath });
const page = await browser.newPage();
page.setDefaultTimeout(60_000);
await page.goto(admin);
console.log(await page.innerText('.incident'));
if (process.env.SCREENSHOTS) await page.screenshot({ path: `${process.env.SCREENSHOTS}/incident.png` });
await page.getByRole('button', { name: 'Accept' }).click();
await page.locator('.incident').waitFor({ state: 'detached' });
await browser.close();
