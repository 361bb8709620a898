#pragma once

#include <array>

// User agents that the daemon and every proxy must tell apart.
namespace prerenderd::test {

inline constexpr std::array kCrawlerAgents{
    "Mozilla/5.0 (compatible; DeepSeekBot/1.0; +https://www.deepseek.com/bot)",
    "Mozilla/5.0 AppleWebKit/537.36 (KHTML, like Gecko; compatible; Bravebot/1.0) Chrome/120.0 Safari/537.36",
    "Mozilla/5.0 AppleWebKit/537.36 (KHTML, like Gecko); compatible; Kimi-User/1.0",
    "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Safari/537.36; Manus-User/1.0",
    "Mozilla/5.0 (compatible; GoogleAgent-URLContext)",
    "kagi-fetcher/1.0",
    "Mattermost-Bot/1.1",
    "mattermost-5.31",
    "Discourse Forum Onebox v3.2.0",
    "Mozilla/5.0 (compatible; YandexImages/3.0; +http://yandex.com/bots)",
    "http.rb/5.1.1 (Mastodon/4.2.1)",
    "WhatsApp/2.23.20.0",
    "NewBot",
    "New Bot 1.0",
    "Mozilla/5.0 (compatible; Someone-User/2)",
    "Mozilla/5.0 (compatible; Something/1; +https://something.example)",
};

inline constexpr std::array kBrowserAgents{
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/131.0.0.0 "
    "Safari/537.36 Edg/131.0.0.0",
    "Mozilla/5.0 (X11; Ubuntu; Linux x86_64; rv:133.0) Gecko/20100101 Firefox/133.0",
    "Mozilla/5.0 (iPhone; CPU iPhone OS 18_1 like Mac OS X) AppleWebKit/605.1.15 Version/18.1 Mobile/15E148 "
    "Safari/604.1",
    "Mozilla/5.0 (iPhone; CPU iPhone OS 18_1 like Mac OS X) GSA/345.0 Mobile/15E148 Safari/604.1",
    "Mozilla/5.0 (Linux; Android 10; CUBOT X30) Chrome/120.0 Mobile Safari/537.36",
    "Mozilla/5.0 (Linux; Android 9; CUBOT_P30) Chrome/120.0 Mobile Safari/537.36",
    "Mozilla/5.0 (Linux; Android 7.0; M bot 60 Build/NRD90M) Chrome/99.0 Mobile Safari/537.36",
    "Mozilla/5.0 (Linux; Android 13) Chrome/120.0 YaApp_Android/24.1 YandexSearch/24.1 Mobile Safari/537.36",
    "Mozilla/5.0 (Linux; Android 14) Chrome/130.0 Mobile DuckDuckGo/5 Safari/537.36",
    "Mozilla/5.0 (Linux; Android 12) Chrome/97.0 Mobile Safari/537.36 T7/13.50 baiduboxapp/13.50 (Baidu; P1 "
    "12)",
    "Mozilla/5.0 (iPhone; CPU iPhone OS 17_5 like Mac OS X) Mobile/15E148 [FBAN/FBIOS;FBAV/470.0] "
    "[Pinterest/iOS]",
    "Mozilla/5.0 (iPhone; CPU iPhone OS 17_5 like Mac OS X) Mobile/15E148 Tumblr/iPhone/33.3",
    "Mozilla/5.0 (iPhone; CPU iPhone OS 17_5 like Mac OS X) Mobile/15E148 DiscourseHub",
    "Mozilla/5.0 (Macintosh) Chrome/126.0 Electron/31.2.1 Safari/537.36 Mattermost/5.9.0",
};

}  // namespace prerenderd::test
