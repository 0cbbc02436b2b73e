"""The flags with which the tests launch Chromium."""

_DISABLED_FEATURES = (
    # Each browser context would render the address bar's popups, for a second of CPU time.
    *("WebUIOmniboxPopup", "WebUIOmniboxAimPopup"),
    # The flag replaces Playwright's own, which disables these to stop background requests
    *("AimEnabled", "LensOverlay", "MediaRouter", "NetworkTimeServiceQuerying"),
    *("OptimizationHints", "PreconnectToSearch", "SkipListAccountsWithoutGaiaCookies"),
    # and these to keep navigation predictable.
    *("AvoidCorsURLLoaderRestartOnRedirect", "AvoidUnnecessaryBeforeUnloadCheckSync"),
    *("DestroyProfileOnBrowserClose", "HttpsFirstBalancedModeAutoEnable", "HttpsUpgrades"),
    *("PaintHolding", "ThirdPartyStoragePartitioning"),
)
CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    f"--disable-features={','.join(_DISABLED_FEATURES)}",
]
