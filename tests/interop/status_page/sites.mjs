// Reads the status page of two sites, of which "docs" is down, and prints what it saw: sites.mjs BROWSER ADMIN_URL
import { chromium } from 'playwright-core';

const [executablePath, admin] = process.argv.slice(2);
const browser = await chromium.launch({ executablePath });
const page = await browser.newPage();
page.setDefaultTimeout(60_000);
await page.goto(admin);
await page.getByText('Probes are failing for docs').waitFor();

await page.selectOption('#site', 'shop');
await page.reload();
await page.getByText('3 pages read it').waitFor();
const seen = { site: await page.inputValue('#site'), overview: await page.innerText('body') };

await page.selectOption('#site', '');
await page.getByText('Probes are failing for docs').waitFor();
await page.fill('#url', '/private');
await page.keyboard.press('Enter');
await page.getByText('A route excludes it').waitFor();
seen.offersRender = await page.getByRole('button', { name: 'Render again' }).isVisible();
console.log(JSON.stringify(seen));
await browser.close();
