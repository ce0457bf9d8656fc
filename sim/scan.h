/* Two steps that every small grammar of the simulator is made of. */
#ifndef MIGRUN_SIM_SCAN_H
#define MIGRUN_SIM_SCAN_H

#include <stdbool.h>
#include <string.h>

/* Steps over `word` if the text starts with it. */
static inline bool scan_word(const char **text, const char *word)
{
	size_t length = strlen(word);

	if (strncmp(*text, word, length) != 0)
		return false;
	*text += length;
	return true;
}

/* Steps over a decimal number of at most nine digits. */
static inline bool scan_number(const char **text, unsigned *number)
{
	size_t digits = strspn(*text, "0123456789");

	if (digits == 0 || digits > 9)
		return false;
	for (*number = 0; digits > 0; digits--)
		*number = *number * 10 + (unsigned)(*(*text)++ - '0');
	return true;
}

#endif
