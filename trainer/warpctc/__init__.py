"""WarpCTC, which reads the digits of a captcha."""
